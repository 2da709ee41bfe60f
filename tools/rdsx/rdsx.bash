# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Bash completion for rdsx(8). Commands, options and sections are read from --help.

# Prints this node's addresses.
_rdsx_addresses()
{
	ip -oneline address 2>/dev/null | awk '{ sub("/.*", "", $4); print $4 }'
}

# Prints host names, and the peers that the command $1 knows.
_rdsx_peers()
{
	compgen -A hostname
	"$1" info connections 2>/dev/null | awk 'NR > 1 { print $2 }'
}

# Prints what may come next: $1 is the program, $2 its command, $3 and $4 the last two words.
_rdsx_candidates()
{
	local program=$1 command=$2 previous=$3 current=$4 help value

	help=$("$program" "$command" --help 2>/dev/null) || return
	# A line of help is "-x, --option VALUE  meaning"; the letter and the value may be absent.
	value=$(awk -v option="$previous" '/^ +-/ {
		sub(/^ +/, ""); sub(/  .*/, ""); gsub(/,/, "")
		if ($NF ~ /^[A-Z]+$|\|/ && ($1 == option || $(NF - 1) == option)) print $NF
	}' <<<"$help")

	case $value:$command:$previous in
	HOST:*:-[Ir] | HOST:*:--local | HOST:*:--source | HOST:*:--recv-addr) _rdsx_addresses ;;
	HOST:*) _rdsx_peers "$program" ;;
	MODE:*) printf '%s\n' both read write ;;
	'0|1':*) printf '%s\n' 0 1 ;;
	:*)
		if [[ $current == -* || $command == @(stress|metrics) ]]; then
			grep -o -e '--[a-z-]\+' <<<"$help --help"
		elif [[ $command == info ]]; then
			awk '/^  [a-z]/ { print $1 }' <<<"$help"
		else
			_rdsx_peers "$program"
		fi
		;;
	esac
}

_rdsx()
{
	local program=${1/#\~/$HOME} line=${COMP_LINE:0:COMP_POINT} words current candidate

	# Split anew, since bash also breaks words at the colons of an IPv6 address.
	read -ra words <<<"${line/=/ }"
	[[ $line != *[[:space:]=] ]] || words+=('')
	current=${words[-1]}

	COMPREPLY=()
	while read -r candidate; do
		[[ $candidate == "$current"* ]] || continue
		[[ $COMP_WORDBREAKS != *:* ]] || candidate=${candidate#"${current%"${current##*:}"}"}
		COMPREPLY+=("$candidate")
	done < <(
		if ((${#words[@]} <= 2)); then
			"$program" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }'
		else
			_rdsx_candidates "$program" "${words[1]}" "${words[-2]}" "$current"
		fi | sort -u
	)
}

complete -F _rdsx rdsx
