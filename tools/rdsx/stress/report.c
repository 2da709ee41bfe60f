// SPDX-License-Identifier: GPL-2.0-only
/* What rdsx stress prints: a row each second, a progress line, and the summary. */
#include <stdio.h>
#include <unistd.h>

#include "error.h"
#include "json.h"
#include "report.h"

#define STRESS_JSON_VERSION	1

enum column { TX, RX, KIB, RDMA_IN, RDMA_OUT, SEND_US, RTT_US, CPU, COLUMNS };

static const struct {
	const char *title, *key;
	int width, decimals;
} columns[COLUMNS] = {
	[TX] = { "tx/s", "tx_per_s", 7, 0 },
	[RX] = { "rx/s", "rx_per_s", 7, 0 },
	[KIB] = { "tx+rx K/s", "tx_rx_kib_per_s", 11, 2 },
	[RDMA_IN] = { "mbi K/s", "rdma_in_kib_per_s", 11, 2 },
	[RDMA_OUT] = { "mbo K/s", "rdma_out_kib_per_s", 11, 2 },
	[SEND_US] = { "tx us/c", "send_us", 8, 2 },
	[RTT_US] = { "rtt us", "rtt_us", 9, 2 },
	[CPU] = { "cpu %", "cpu_percent", 6, 2 },
};

static const char *const total_keys[COUNTERS] = {
	[REQUESTS_SENT] = "requests_sent",
	[REQUESTS_RECEIVED] = "requests_received",
	[DATAGRAMS_SENT] = "datagrams_sent",
	[DATAGRAMS_RECEIVED] = "datagrams_received",
	[BYTES_SENT] = "bytes_sent",
	[BYTES_RECEIVED] = "bytes_received",
	[RDMA_BYTES_IN] = "rdma_bytes_in",
	[RDMA_BYTES_OUT] = "rdma_bytes_out",
	[ROUND_TRIPS] = "round_trips",
};

static void sample_cpu(struct sample *sample)
{
	unsigned long long user, nice, sys, idle, iowait, irq, softirq;
	FILE *stat = fopen("/proc/stat", "r");

	if (!stat)
		return;
	if (fscanf(stat, "cpu %llu %llu %llu %llu %llu %llu %llu", &user, &nice, &sys, &idle,
		   &iowait, &irq, &softirq) == 7) {
		sample->cpu_busy = user + nice + sys + irq + softirq;
		sample->cpu_total = sample->cpu_busy + idle + iowait;
	}
	fclose(stat);
}

static struct sample sample_take(const struct run *run)
{
	struct sample sample = { .at = now_ns() };

	tasks_sum(run, sample.counters);
	sample_cpu(&sample);
	return sample;
}

static double ratio(double amount, double per)
{
	return per ? amount / per : 0;
}

static void row_compute(const struct sample *from, const struct sample *to, double *row)
{
	double seconds = (to->at - from->at) / 1e9, delta[COUNTERS];

	for (int i = 0; i < COUNTERS; i++)
		delta[i] = to->counters[i] - from->counters[i];
	row[TX] = ratio(delta[REQUESTS_SENT], seconds);
	row[RX] = ratio(delta[REQUESTS_RECEIVED], seconds);
	row[KIB] = ratio(delta[BYTES_SENT] + delta[BYTES_RECEIVED], seconds) / 1024;
	row[RDMA_IN] = ratio(delta[RDMA_BYTES_IN], seconds) / 1024;
	row[RDMA_OUT] = ratio(delta[RDMA_BYTES_OUT], seconds) / 1024;
	row[SEND_US] = ratio(delta[SEND_NS], delta[DATAGRAMS_SENT]) / 1e3;
	row[RTT_US] = ratio(delta[ROUND_TRIP_NS], delta[ROUND_TRIPS]) / 1e3;
	row[CPU] = 100 * ratio(to->cpu_busy - from->cpu_busy, to->cpu_total - from->cpu_total);
}

static void row_print(const struct run *run, const struct sample *from, const struct sample *to,
		      const char *note)
{
	double row[COLUMNS];

	row_compute(from, to, row);
	printf("%4llu", run->opts.tasks);
	for (int i = 0; i < COLUMNS; i++)
		printf(" %*.*f", columns[i].width, columns[i].decimals, row[i]);
	puts(note);
}

static void progress_clear(void)
{
	if (isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
}

static void progress_show(const struct report *report)
{
	const struct run *run = report->run;
	const u64 *counters = report->last.counters;

	if (!isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "%.0f", (report->last.at - report->first.at) / 1e9);
	if (run->opts.seconds)
		fprintf(stderr, " of %llu", run->opts.seconds);
	fprintf(stderr, " s, %llu datagrams; %s",
		counters[DATAGRAMS_SENT] + counters[DATAGRAMS_RECEIVED],
		run->phase == PHASE_RUN ? "Ctrl-C stops" : "draining, Ctrl-C aborts");
}

void report_start(struct report *report)
{
	report->started = true;
	report->first = sample_take(report->run);
	report->last = report->first;
	if (report->run->opts.json)
		return;
	fputs("tsks", stdout);
	for (int i = 0; i < COLUMNS; i++)
		printf(" %*s", columns[i].width, columns[i].title);
	putchar('\n');
}

void report_tick(struct report *report)
{
	const struct run *run = report->run;
	struct sample sample = sample_take(run);

	progress_clear();
	if (!run->opts.json && !run->opts.summary_only)
		row_print(run, &report->last, &sample, "");
	report->last = sample;
	progress_show(report);
}

void report_stop(struct report *report)
{
	report->last = sample_take(report->run);
	progress_clear();
}

static void summary_json(const struct report *report, const struct latency *rtt)
{
	const struct run *run = report->run;
	double row[COLUMNS];

	json_string("role", run->active ? "active" : "passive");
	json_string("local", addr_str(&run->local));
	json_string("peer", addr_str(&run->peer));
	options_json(&run->opts);
	json_float("seconds", (report->last.at - report->first.at) / 1e9);

	json_open("totals");
	for (int i = 0; i < COUNTERS; i++)
		if (total_keys[i])
			json_uint(total_keys[i], report->last.counters[i]);
	json_close();

	row_compute(&report->first, &report->last, row);
	json_open("average");
	for (int i = 0; i < COLUMNS; i++)
		json_float(columns[i].key, row[i]);
	json_close();
	latency_json(rtt);
}

static void summary_text(const struct report *report, const struct latency *rtt)
{
	const struct options *opts = &report->run->opts;
	const u64 *counters = report->last.counters;

	if (!opts->summary_only)
		puts("---------------------------------------------");
	row_print(report->run, &report->first, &report->last, "  (average)");
	latency_print(rtt);
	if (error_status())
		return;
	printf("%llu datagrams sent, %llu received, each once and in order%s\n",
	       counters[DATAGRAMS_SENT], counters[DATAGRAMS_RECEIVED],
	       opts->verify ? "; every byte verified" : "");
}

void report_summary(const struct report *report)
{
	const struct run *run = report->run;
	struct latency rtt = {};

	for (u64 i = 0; report->started && i < run->opts.tasks; i++)
		latency_merge(&rtt, &run->tasks[i].rtt);
	if (run->opts.json) {
		json_begin("rdsx-stress", STRESS_JSON_VERSION);
		if (report->started)
			summary_json(report, &rtt);
		json_end();
	} else if (report->started) {
		summary_text(report, &rtt);
	}
}
