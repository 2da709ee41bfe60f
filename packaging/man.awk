# SPDX-License-Identifier: GPL-2.0-only
# Turns the Markdown that Documentation/ uses into man(7), for make-man. A table becomes a tagged
# list, since its cells are too long for a terminal's columns.

function escape(text,    out, i, c) {
	for (i = 1; i <= length(text); i++) {
		c = substr(text, i, 1)
		out = out (c == "\\" ? "\\e" : c == "-" ? "\\-" : c)
	}
	return out
}

# A link to another page names that page.
function link(text,    target) {
	target = substr(text, index(text, "](") + 2)
	text = inline(substr(text, 2, index(text, "](") - 2))
	sub(/[#)].*/, "", target)
	if (!sub(/\.md$/, "", target) || target == source)
		return text
	return text " (see " (target in name ? "\\fB" name[target] "\\fP(7)" : target ".md") ")"
}

function inline(text,    out, span) {
	while (match(text, /`[^`]+`|\[[^]]+\]\([^)]+\)|\*\*|\*[a-z]+\*/)) {
		out = out substr(text, 1, RSTART - 1)
		span = substr(text, RSTART, RLENGTH)
		text = substr(text, RSTART + RLENGTH)
		if (span == "**")
			out = out ((bold = !bold) ? "\\fB" : "\\fR")
		else if (span ~ /^\[/)
			out = out link(span)
		else
			out = out (span ~ /^`/ ? "\\%\\fB" : "\\fI") \
			      escape(substr(span, 2, length(span) - 2)) "\\fP"
	}
	return out text
}

function put(text) {
	print (text ~ /^[.']/ ? "\\&" : "") text
}

function begin(macro) {
	if (macro != ".PP" || !after_heading)
		print macro
	after_heading = macro ~ /^\.S[HS]/
	in_block = !after_heading
}

function table_row(    cells, count, i, gap) {
	gsub(/\\\|/, "\001")
	count = split($0, cells, / *\| */)
	for (i = 2; i < count; i++)
		gsub(/\001/, "|", cells[i])
	if (!rows++) {
		for (i = 2; i < count; i++)
			heads[i] = cells[i]
	} else if (rows > 2) {
		begin(".TP")
		put(inline(cells[2]))
		for (i = 3; i < count; i++) {
			if (cells[i] == "")
				continue
			if (gap++)
				print ".br"
			put((count > 4 && heads[i] != "" ? inline(heads[i]) ": " : "") inline(cells[i]))
		}
	}
}

BEGIN {
	pages = split(ENVIRON["PAGES"], lines, "\n")
	for (page = 1; page <= pages; page++) {
		split(lines[page], fields, ":")
		order[page] = fields[1]
		name[fields[1]] = fields[2]
		about[fields[1]] = fields[3]
	}
	print ".\\\" -*- coding: UTF-8 -*-"
	print ".\\\" Made from Documentation/" source ".md."
	print ".TH " toupper(name[source]) " 7 " date " rdsx"
	print ".ad l\n.SH NAME\n" name[source] " \\- " about[source]
}

/^```/ {
	if ((in_code = !in_code))
		begin(".PP")
	print in_code ? ".EX" : ".EE"
	next
}
in_code		{ put(escape($0)); next }
/^$/		{ in_block = rows = 0; next }
/^\|/		{ table_row(); next }
/^# /		{ begin(".SH DESCRIPTION"); next }
/^##+ /		{ gsub(/`/, "") }
sub(/^## /, "")	{ begin(".SH " toupper($0)); next }
sub(/^### /, "") { begin(".SS " $0); next }
sub(/^- /, "")	{ begin(".IP \\(bu 3") }
/^[0-9]+\. /	{ begin(".IP " $1 " 3"); sub(/^[0-9]+\. /, "") }
!in_block	{ begin(".PP") }
		{ sub(/^ +/, ""); put(inline($0)) }

END {
	print ".SH SEE ALSO\n.BR librdsx (3),"
	for (page = 1; page <= pages; page++) {
		if (order[page] != source)
			print ".BR " name[order[page]] " (7),"
	}
	print ".BR rdsx (8)\n.PP\nThe files whose names end in .md are in the documentation of rdsx."
}
