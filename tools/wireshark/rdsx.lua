-- SPDX-License-Identifier: GPL-2.0-only
--
-- A Wireshark dissector for Documentation/wire-protocol.md: the connect data, and the frames of the
-- tuned and the legacy protocol. A frame is known by its header's checksum, so a capture need not
-- have the handshake.

local rdsx = Proto("rdsx", "Reliable Datagram Sockets over RDMA")

local ADDRESS_LEN = { [18634] = 4, [16385] = 16 } -- by rdma_cm port
local TUNED_LEN, LEGACY_LEN, LEGACY_FRAGMENT = 24, 48, 4096
local TYPES = {
	"HELLO", "DATA", "ACK", "CONGESTION", "RETURN", "CLOSE", "STAY", "ADDRESSES", "MOVE", "REQUEST",
	"RESPONSE", "CONTROL_RESPONSE", [16] = "NO_SOCKET",
}
local KINDS = { [0] = "READ", "WRITE", "FETCH_ADD", "COMPARE_SWAP" }
local STATUSES = { [0] = "OK", "REFUSED", "NOT_USE_ONCE", "USE_ADAPTER" }
local VERSION_JOIN = 0x8001
local EXTENSION_LEN = { [1] = 4, [2] = 4, [3] = 8, [4] = 8, [5] = 2, [6] = 4, [8] = 1 }
local SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY, FIRST_NOT_RC = 0, 1, 2, 4, 0x20
local PSNS = 0x1000000

local f, bits = {}, {}

local function define(name, kind, label, ...)
	f[name] = ProtoField[kind]("rdsx." .. name, label, ...)
end

-- A word of flags. Each of @flags is { mask, name, label }.
local function define_flags(name, width, label, flags)
	define(name, "uint" .. width, label, base.HEX)
	bits[name] = {}
	for _, flag in ipairs(flags) do
		define(name .. "." .. flag[2], "bool", flag[3], width, nil, flag[1])
		table.insert(bits[name], f[name .. "." .. flag[2]])
	end
end

define("connect.from", "ipv4", "Sender")
define("connect.to", "ipv4", "Receiver")
define("connect.from6", "ipv6", "Sender")
define("connect.to6", "ipv6", "Receiver")
define("connect.version", "uint16", "Version", base.HEX)
define("connect.minors", "uint16", "Mask of minor versions", base.HEX)
define("connect.tos", "uint8", "TOS")
define("connect.flow", "uint8", "Flow")
define("connect.token", "uint64", "Token", base.HEX)
define("connect.revision", "uint8", "Revision of the tuned protocol")
define_flags("connect.flags", 8, "Flags", {
	{ 0x01, "calling_back", "Calling back" }, { 0x02, "failing_over", "Failing over" },
	{ 0x04, "probe", "Probe" },
})

define("type", "uint8", "Type", base.DEC, TYPES)
define_flags("flags", 8, "Flags", {
	{ 0x01, "ack_now", "Ack now" }, { 0x02, "continues", "Continues a datagram" },
	{ 0x04, "starved", "Starved of credits" }, { 0x08, "bulk", "Bulk" }, { 0x10, "large", "Large" },
})
define("checksum", "uint16", "Checksum", base.HEX)
define("data_credits", "uint16", "Data credits")
define("control_credits", "uint8", "Control credits")
define("ack", "uint64", "Ack")
define("seq", "uint64", "Sequence number")

define("hello.incarnation", "uint64", "Incarnation", base.HEX)
define("hello.seen", "uint64", "Receiver's incarnation", base.HEX)
define("hello.max_frame", "uint32", "Largest frame")
define_flags("hello.features", 32, "Features", {
	{ 0x01, "heartbeat", "Heartbeats" }, { 0x02, "return", "RETURN" }, { 0x04, "epoch", "Epochs" },
	{ 0x08, "keys", "Keys" }, { 0x10, "close", "Closing" }, { 0x20, "flows", "Flows" },
	{ 0x40, "large", "Large frames" }, { 0x80, "routes", "Routes" },
	{ 0x100, "framed", "RDMA in frames" }, { 0x400, "no_socket", "NO_SOCKET" },
})
define_flags("hello.flags", 32, "Flags", {
	{ 0x01, "bad_access", "The receiver named a bad key or range" },
	{ 0x02, "discarded", "Frames may have been discarded" },
	{ 0x04, "will_discard", "Frames may be discarded when this QP ends" },
})
define("hello.epoch", "uint32", "Epoch")
define("hello.boot_id", "uint64", "Boot id", base.HEX)
define("hello.flows", "uint8", "Flows")
define("hello.tag", "uint8", "Adapter's tag")

define("datagram", "uint64", "Datagram")
define("srcport", "uint16", "Source port")
define("dstport", "uint16", "Destination port")
define_flags("options", 8, "Options", {
	{ 0x01, "key", "RDMA key" }, { 0x02, "cookie", "Cookie" }, { 0x04, "silent", "Silent" },
	{ 0x08, "use_once", "Use-once" }, { 0x10, "tag", "Tag" },
})
define("len", "uint32", "Length")
define("key", "uint32", "RDMA key", base.HEX)
define("cookie.key", "uint32", "Cookie's key", base.HEX)
define("cookie.offset", "uint32", "Cookie's offset")
define("tag", "uint8", "Key's tag")
define("payload", "bytes", "Payload")
define("body", "bytes", "Body")
define("rdma", "bytes", "RDMA data")
define("part", "bytes", "Part of a frame")

define("addresses.token", "uint64", "Token", base.HEX)
define("addresses.version", "uint32", "Version")
define("addresses.count", "uint8", "Rails")
define("rail", "ipv4", "Rail")
define("rail6", "ipv6", "Rail")
define_flags("rail.flags", 8, "Flags", { { 0x01, "down", "Down" }, { 0x02, "drained", "Drained" } })

define("request.kind", "uint8", "Operation", base.DEC, KINDS)
define_flags("request.flags", 8, "Flags", {
	{ 0x01, "if_use_once", "Only to a use-once region" },
	{ 0x02, "can_post", "The adapters could do it" },
})
define("request.tag", "uint8", "Key's tag")
define("request.key", "uint32", "Key", base.HEX)
define("request.remote", "uint64", "Address", base.HEX)
define("request.len", "uint32", "Length")
define("request.offset", "uint32", "Bytes sent before")
define("request.compare_add", "uint64", "Compare or add", base.HEX)
define("request.compare_add_mask", "uint64", "Mask of compare or add", base.HEX)
define("request.swap", "uint64", "Swap", base.HEX)
define("request.swap_mask", "uint64", "Mask of swap", base.HEX)
define("request.data", "bytes", "Data")
define("response.status", "uint8", "Status", base.DEC, STATUSES)
define("response.data", "bytes", "Data")

define("map.first", "uint16", "First word")
define("map.end", "uint16", "One past the last word")
define("congested", "uint16", "Congested port")
define("no_socket.count", "uint32", "Datagrams that found no socket")
define_flags("legacy.flags", 8, "Flags", {
	{ 0x01, "map", "Congestion map" }, { 0x02, "ack_required", "Ack required" },
	{ 0x04, "resent", "Retransmitted" },
})
rdsx.fields = f

local cut_short = ProtoExpert.new("rdsx.short", "The frame ends too soon", expert.group.MALFORMED,
				  expert.severity.ERROR)
rdsx.experts = { cut_short }

local opcode, psn, pad = Field.new("infiniband.bth.opcode"), Field.new("infiniband.bth.psn"),
			 Field.new("infiniband.bth.padcnt")
local dest_qp, rdmap_opcode = Field.new("infiniband.bth.destqp"), Field.new("iwarp_rdma.opcode")
local request_id, request_port = Field.new("infiniband.cm.req"),
				 Field.new("infiniband.cm.req.serviceid.dport")
local request_data = Field.new("infiniband.cm.req.ip_cm.private")
local reply_to, reply_data = Field.new("infiniband.cm.rep.remotecommid"),
			     Field.new("infiniband.cm.rep.private")
local mpa_data = Field.new("iwarp_mpa.privatedata")

-- Filled when a packet's fields are first seen, which with -2 is in the second pass. A stream is
-- one direction of a QP.
local streams, requests

function rdsx.init()
	streams, requests = {}, {}
end

local function has(value, mask)
	return math.floor(value / mask) % 2 == 1
end

local function add_flags(tree, name, range)
	local item = tree:add(f[name], range)

	for _, bit in ipairs(bits[name]) do
		item:add(bit, range)
	end
	return range:uint()
end

-- Adds fields that follow each other from @at. Each of @layout is { name, length }.
local function add_all(tree, tvb, at, layout)
	for _, field in ipairs(layout) do
		if bits[field[1]] then
			add_flags(tree, field[1], tvb(at, field[2]))
		else
			tree:add(f[field[1]], tvb(at, field[2]))
		end
		at = at + field[2]
	end
	return at
end

local function add_bytes(tree, name, tvb, at, len)
	len = math.min(len or math.huge, tvb:len() - at)
	if len > 0 then
		tree:add(f[name], tvb(at, len))
	end
	return len
end

local function holds(tree, tvb, len)
	if tvb:len() < len then
		tree:add_proto_expert_info(cut_short)
	end
	return tvb:len() >= len
end

local function sums_up(tvb, len)
	local sum = 0

	if tvb:len() < len then
		return false
	end
	for at = 0, len - 2, 2 do
		sum = sum + tvb(at, 2):uint()
	end
	return sum > 0 and sum % 0xffff == 0
end

local function is_tuned(tvb)
	return sums_up(tvb, TUNED_LEN) and tvb(0, 1):uint() > 0 and tvb(7, 1):uint() == 0
end

local function is_legacy(tvb)
	return sums_up(tvb, LEGACY_LEN) and tvb(25, 4):uint() == 0
end

local function hello(tvb, tree)
	if not holds(tree, tvb, TUNED_LEN + 32) then
		return
	end
	local features = tvb(TUNED_LEN + 20, 4):uint()
	local at = add_all(tree, tvb, TUNED_LEN, {
		{ "hello.incarnation", 8 }, { "hello.seen", 8 }, { "hello.max_frame", 4 },
		{ "hello.features", 4 }, { "hello.flags", 4 }, { "hello.epoch", 4 },
	})
	if has(features, 0x10) and holds(tree, tvb, at + 8) then
		tree:add(f["hello.boot_id"], tvb(at, 8))
	end
	if has(features, 0x20) and holds(tree, tvb, at + 9) then
		tree:add(f["hello.flows"], tvb(at + 8, 1))
	end
	if has(features, 0x100) and holds(tree, tvb, at + 10) then
		tree:add(f["hello.tag"], tvb(at + 9, 1))
	end
end

-- Returns where the payload of the record at @at begins, and its length; or nothing.
local function record(tvb, tree, at, seq)
	if not holds(tree, tvb, at + 8) then
		return
	end
	local options, len = tvb(at + 4, 1):uint(), tvb(at + 5, 3):uint()
	local layout = { { "srcport", 2 }, { "dstport", 2 }, { "options", 1 }, { "len", 3 } }
	local size = 8

	if has(options, 0x01) then
		table.insert(layout, { "key", 4 })
		size = size + 4
	end
	if has(options, 0x02) then
		table.insert(layout, { "cookie.key", 4 })
		table.insert(layout, { "cookie.offset", 4 })
		size = size + 8
	end
	if has(options, 0x10) then
		table.insert(layout, { "tag", 1 })
		size = size + 1
	end
	if not holds(tree, tvb, at + size) then
		return
	end
	local item = tree:add(f.datagram, tvb(at, size), seq)
	item:append_text(string.format(", port %d to %d, %d bytes", tvb(at, 2):uint(),
				       tvb(at + 2, 2):uint(), len))
	add_bytes(item, "payload", tvb, add_all(item, tvb, at, layout), len)
	return at + size, len
end

-- A frame that continues a datagram does not say how much of it is left, so the stream remembers.
-- @id is the same each time that this frame is seen.
local function data(tvb, tree, stream, id)
	local at, seq, count = TUNED_LEN, tvb(16, 8):uint64(), 0
	local first_time = not stream.owed[id]

	if first_time then
		stream.owed[id] = stream.left[tostring(seq)] or math.huge
	end
	if has(tvb(1, 1):uint(), 0x02) then
		local item = tree:add(f.datagram, tvb(16, 8)):append_text(", continued")
		local len = add_bytes(item, "payload", tvb, at, stream.owed[id])

		if first_time then
			stream.left[tostring(seq)] = stream.owed[id] - len
		end
		at, seq = at + len, seq + 1
	end
	while at < tvb:len() do
		local payload, len = record(tvb, tree, at, seq)

		if not payload then
			break
		end
		at = payload + len
		if first_time and at > tvb:len() then
			stream.left[tostring(seq)] = at - tvb:len()
		end
		seq, count = seq + 1, count + 1
	end
	return string.format(" seq=%s datagrams=%d", tostring(tvb(16, 8):uint64()), count)
end

local function add_congested(tree, byte, first_port)
	for bit = 0, byte:uint() > 0 and 7 or -1 do
		if has(byte:uint(), 2 ^ bit) then
			tree:add(f.congested, byte, first_port + bit)
		end
	end
end

local function congestion(tvb, tree)
	if not holds(tree, tvb, TUNED_LEN + 4) then
		return
	end
	local first = add_all(tree, tvb, TUNED_LEN, { { "map.first", 2 }, { "map.end", 2 } })

	for at = first, tvb:len() - 10, 10 do
		for byte = 0, 7 do
			add_congested(tree, tvb(at + 9 - byte, 1), 64 * tvb(at, 2):uint() + 8 * byte)
		end
	end
end

local function no_socket(tvb, tree)
	for at = TUNED_LEN, tvb:len() - 8, 8 do
		add_all(tree, tvb, at, { { "srcport", 2 }, { "dstport", 2 }, { "no_socket.count", 4 } })
	end
end

local function addresses(tvb, tree)
	if not holds(tree, tvb, TUNED_LEN + 13) then
		return
	end
	local at = add_all(tree, tvb, TUNED_LEN, {
		{ "addresses.token", 8 }, { "addresses.version", 4 }, { "addresses.count", 1 },
	})
	local count = tvb(at - 1, 1):uint()

	for _ = 1, holds(tree, tvb, at + 17 * count) and count or 0 do
		local mapped = tvb(at, 12):bytes():tohex() == "00000000000000000000FFFF"
		local item = mapped and tree:add(f.rail, tvb(at + 12, 4)) or
			     tree:add(f.rail6, tvb(at, 16))

		at = add_all(item, tvb, at + 16, { { "rail.flags", 1 } })
	end
	return " rails=" .. count
end

local function request(tvb, tree)
	if not holds(tree, tvb, TUNED_LEN + 24) then
		return
	end
	local kind = KINDS[tvb(TUNED_LEN, 1):uint()]

	add_all(tree, tvb, TUNED_LEN, { { "request.kind", 1 }, { "request.flags", 1 },
					{ "request.tag", 1 } })
	local at = add_all(tree, tvb, TUNED_LEN + 4, {
		{ "request.key", 4 }, { "request.remote", 8 }, { "request.len", 4 },
		{ "request.offset", 4 },
	})
	if kind == "WRITE" then
		add_bytes(tree, "request.data", tvb, at)
	elseif kind and kind ~= "READ" and holds(tree, tvb, at + 32) then
		add_all(tree, tvb, at, {
			{ "request.compare_add", 8 }, { "request.compare_add_mask", 8 },
			{ "request.swap", 8 }, { "request.swap_mask", 8 },
		})
	end
	return string.format(" %s of %d bytes", kind or "Unknown", tvb(TUNED_LEN + 16, 4):uint())
end

local function response(tvb, tree)
	if not holds(tree, tvb, TUNED_LEN + 4) then
		return
	end
	tree:add(f["response.status"], tvb(TUNED_LEN, 1))
	add_bytes(tree, "response.data", tvb, TUNED_LEN + 4)
	return " " .. (STATUSES[tvb(TUNED_LEN, 1):uint()] or "Unknown")
end

local BODIES = {
	HELLO = hello, DATA = data, CONGESTION = congestion, NO_SOCKET = no_socket,
	ADDRESSES = addresses, REQUEST = request, RESPONSE = response, CONTROL_RESPONSE = response,
}

local function tuned(tvb, tree, stream, id)
	local name = TYPES[tvb(0, 1):uint()]
	local more

	add_all(tree, tvb, 0, { { "type", 1 }, { "flags", 1 }, { "checksum", 2 },
				{ "data_credits", 2 }, { "control_credits", 1 } })
	add_all(tree, tvb, 8, { { "ack", 8 }, { "seq", 8 } })
	if BODIES[name] then
		more = BODIES[name](tvb, tree, stream, id)
	else
		add_bytes(tree, "body", tvb, TUNED_LEN)
	end
	return (name or "Unknown frame") .. (more or "") .. " ack=" .. tostring(tvb(8, 8):uint64())
end

local function extensions(tvb, tree)
	local at = 32

	while at < LEGACY_LEN do
		local kind = tvb(at, 1):uint()
		local next_at = at + 1 + (EXTENSION_LEN[kind] or 0)

		if kind == 0 or kind >= 16 or next_at > LEGACY_LEN then
			return
		elseif kind == 2 then
			add_all(tree, tvb, at + 1, { { "key", 4 } })
		elseif kind == 3 then
			add_all(tree, tvb, at + 1, { { "cookie.key", 4 }, { "cookie.offset", 4 } })
		end
		at = next_at
	end
end

local function legacy(tvb, tree)
	local from, to, len = tvb(20, 2):uint(), tvb(22, 2):uint(), tvb(16, 4):uint()
	local ack = " ack=" .. tostring(tvb(8, 8):uint64())

	add_all(tree, tvb, 0, { { "seq", 8 }, { "ack", 8 }, { "len", 4 }, { "srcport", 2 },
				{ "dstport", 2 }, { "legacy.flags", 1 } })
	tree:add(f.checksum, tvb(30, 2))
	extensions(tvb, tree)
	add_bytes(tree, "payload", tvb, LEGACY_LEN, math.min(len, LEGACY_FRAGMENT))
	if has(tvb(24, 1):uint(), 0x01) then
		return "Legacy congestion map" .. ack
	elseif from == 0 and to == 0 and len == 0 then
		return "Legacy ack" .. ack
	end
	return string.format("Legacy seq=%s port %d to %d, %d bytes%s", tostring(tvb(0, 8):uint64()),
			     from, to, len, ack)
end

local function begin(range, pinfo, tree, text)
	pinfo.cols.protocol = "RDSX"
	pinfo.cols.info = text
	return tree:add(rdsx, range)
end

local function frame(tvb, pinfo, tree, stream, id)
	local item = begin(tvb(), pinfo, tree, "")
	local text = is_tuned(tvb) and tuned(tvb, item, stream, id) or legacy(tvb, item)

	item:append_text(", " .. text)
	pinfo.cols.info = text
end

-- The stream called @key. It is made when @start, the beginning of a SEND, is a frame.
local function find_stream(key, start)
	if not streams[key] and start and (is_tuned(start) or is_legacy(start)) then
		streams[key] = { seen = {}, parts = {}, whole = {}, owed = {}, left = {} }
	end
	return streams[key]
end

-- Joins the packets of the SEND that ends at @last. Returns nothing if one was not captured.
local function join(stream, last)
	local first = last

	while stream.parts[first] and not stream.parts[first].first do
		first = (first - 1) % PSNS
	end
	if not stream.parts[first] then
		return
	end
	local bytes = ByteArray.new()

	for number = first, first + (last - first) % PSNS do
		bytes:append(stream.parts[number % PSNS].bytes)
		stream.parts[number % PSNS] = nil
	end
	return bytes
end

local function infiniband(tvb, pinfo, tree)
	local code = opcode() and opcode().value

	if not code or code >= FIRST_NOT_RC or tvb:len() <= pad().value then
		return false
	end
	local packet, number = tvb(0, tvb:len() - pad().value):tvb(), psn().value
	local starts = code == SEND_FIRST or code == SEND_ONLY
	local stream = find_stream(tostring(pinfo.dst) .. " " .. dest_qp().value, starts and packet)
	local whole = code == SEND_ONLY and packet

	if not stream then
		return false
	end
	if code <= SEND_LAST and not stream.seen[pinfo.number] then
		stream.seen[pinfo.number] = true
		stream.parts[number] = { first = starts, bytes = packet:bytes() }
		if code == SEND_LAST then
			stream.whole[number] = join(stream, number) or stream.whole[number]
		end
	end
	if code == SEND_LAST and stream.whole[number] then
		whole = stream.whole[number]:tvb("RDS frame")
	end

	if whole and (is_tuned(whole) or is_legacy(whole)) then
		frame(whole, pinfo, tree, stream, number)
	elseif code == SEND_FIRST or code == SEND_MIDDLE or code == SEND_LAST or code == SEND_ONLY then
		begin(packet(), pinfo, tree, "Part of a frame"):add(f.part, packet())
	else
		begin(packet(), pinfo, tree, "RDMA data"):add(f.rdma, packet())
	end
	return true
end

-- Wireshark joins the segments of a SEND itself.
local function iwarp(tvb, pinfo, tree)
	local codes = { rdmap_opcode() }
	local code = codes[#codes] and codes[#codes].value

	if not code or tvb:len() == 0 then
		return false
	end
	local send = code >= 3 and code <= 6
	local stream = find_stream(string.format("%s %d %s %d", tostring(pinfo.src), pinfo.src_port,
						 tostring(pinfo.dst), pinfo.dst_port), send and tvb)

	if not stream then
		return false
	elseif send and (is_tuned(tvb) or is_legacy(tvb)) then
		frame(tvb, pinfo, tree, stream, pinfo.number .. " " .. #codes)
	else
		begin(tvb(), pinfo, tree, "RDMA data"):add(f.rdma, tvb())
	end
	return true
end

local function connect_data(range, pinfo, tree, address_len, what)
	local tvb, six = range:tvb(), address_len == 16 and "6" or ""

	if tvb:len() < 2 * address_len + 20 then
		return
	end
	local item = begin(tvb(), pinfo, tree, "")
	local at = add_all(item, tvb, 0, {
		{ "connect.from" .. six, address_len }, { "connect.to" .. six, address_len },
		{ "connect.version", 2 }, { "connect.minors", 2 }, { "connect.tos", 1 },
	})
	local marked = tvb:len() >= at + 19 and tvb(at + 15, 2):uint() == 0xd578

	if marked then
		item:add(f["connect.flow"], tvb(at, 1))
		if tvb(at - 5, 2):uint() == VERSION_JOIN then
			item:add(f["connect.token"], tvb(at + 1, 8))
		end
		add_all(item, tvb, at + 17, { { "connect.revision", 1 }, { "connect.flags", 1 } })
	end
	pinfo.cols.info = string.format("%s, %s, TOS %d", what, marked and "tuned" or "legacy",
					tvb(at - 1, 1):uint())
end

-- Runs after all other dissectors, and finds the connect data in their fields.
function rdsx.dissector(_, pinfo, tree)
	if request_data() and request_port() and ADDRESS_LEN[request_port().value] then
		local address_len = ADDRESS_LEN[request_port().value]

		requests[request_id().value] = address_len
		connect_data(request_data().range, pinfo, tree, address_len, "Connect request")
	elseif reply_data() and requests[reply_to().value] then
		connect_data(reply_data().range, pinfo, tree, requests[reply_to().value], "Accept")
	elseif mpa_data() then
		local asks = ADDRESS_LEN[pinfo.dst_port]
		local address_len, range = asks or ADDRESS_LEN[pinfo.src_port], mpa_data().range
		local len = address_len and 2 * address_len + 24

		-- Revision 2 of MPA puts its own four bytes first.
		if len and range:len() >= len then
			connect_data(range:range(range:len() - len), pinfo, tree, address_len,
				     asks and "Connect request" or "Accept")
		end
	end
end

rdsx:register_heuristic("infiniband.payload", infiniband)
rdsx:register_heuristic("iwarp_ddp_rdmap", iwarp)
register_postdissector(rdsx)
