// SPDX-License-Identifier: GPL-2.0-only
/* The files under rdsx/test/strict/ in debugfs. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "shadow.h"

static int rdsx_violations_show(struct seq_file *file, void *unused)
{
	int i;

	for (i = 0; i < RDSX_NR_RULES; i++)
		seq_printf(file, "%s %d\n", rdsx_rule_names[i], atomic_read(&rdsx_violations[i]));
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(rdsx_violations);

static ssize_t rdsx_commit_write(struct file *file, const char __user *text, size_t len,
				 loff_t *position)
{
	char name[48] = "";

	if (len >= sizeof(name))
		return -EINVAL;
	if (copy_from_user(name, text, len))
		return -EFAULT;
	return rdsx_mistake_commit(strim(name)) ?: len;
}

static const struct file_operations rdsx_commit_fops = {
	.owner	= THIS_MODULE,
	.write	= rdsx_commit_write,
};

void rdsx_strict_add_files(struct dentry *parent)
{
	struct dentry *dir;

	if (!rdsx_strict_enabled)
		return;
	dir = debugfs_create_dir("strict", parent);
	debugfs_create_file("violations", 0400, dir, NULL, &rdsx_violations_fops);
	debugfs_create_u64("checked", 0400, dir, &rdsx_strict_serial);
	debugfs_create_bool("refuse_user_pages", 0600, dir, &rdsx_strict_refuse_user_pages);
	debugfs_create_bool("drop_loopback", 0600, dir, &rdsx_strict_drop_loopback);
	debugfs_create_bool("hold_attempts", 0600, dir, &rdsx_strict_hold_attempts);
	debugfs_create_bool("hold_completions", 0600, dir, &rdsx_strict_hold_completions);
	debugfs_create_bool("slow_interrupts", 0600, dir, &rdsx_strict_slow_interrupts);
	debugfs_create_bool("keep_qps", 0600, dir, &rdsx_strict_keep_qps);
	debugfs_create_bool("fail_poll", 0600, dir, &rdsx_strict_fail_poll);
	debugfs_create_bool("fatal", 0600, dir, &rdsx_strict_fatal);
	debugfs_create_bool("refuse_remote_atomic", 0600, dir, &rdsx_strict_refuse_remote_atomic);
	debugfs_create_file("commit", 0200, dir, NULL, &rdsx_commit_fops);
}
