package config

import (
	"slices"
	"strconv"

	"rate-limiting-go/limiter"
	"rate-limiting-go/plugin/schema"
)

// These are the mistakes that only the bridge can refuse on write. [Resolve] reads each as Instead says.

var sizesDiffer = schema.Invariant{
	Name:    "size_is_repeated",
	Refusal: "has one size twice: keep the window with the lower limit",
	Instead: "only the lower limit applies",
	Broken: func(v schema.Values) bool {
		sizes := slices.Sorted(slices.Values(v.Ints("window_size")))
		return len(slices.Compact(sizes)) < len(sizes)
	},
	Lua: `
		return any(r.window_size, function(size, i)
			return any(r.window_size, function(other, j) return other == size and j < i end)
		end)`,
}

var namesDiffer = schema.Invariant{
	Name:    "name_is_repeated",
	Refusal: "an earlier rule has the same name: give each rule its own",
	Instead: "both rules apply, and this one has a number after its name",
	Broken:  func(v schema.Values) bool { return namesakes(v) > 0 },
	Lua: `
		return any(r.earlier, function(rule) return rule.name == r.name end)`,
}

const neverFits = "is more than one of the windows admits at once, so no request could pass: lower it, or raise " +
	"limit or burst_size"

var costFits = schema.Invariant{
	Name:    "cost_never_fits",
	Refusal: neverFits + " (a leaky_bucket admits burst_size + 1 at once)",
	Instead: "that window is widened to hold one request",
	Broken:  func(v schema.Values) bool { return windowsOf(v).overflows(v.Int("cost")) },
	Lua: luaOverflows + `
		return overflows(r, r, r.cost)`,
}

var reserveFits = schema.Invariant{
	Name:    "reserve_never_fits",
	Refusal: "its reserve " + neverFits,
	Instead: "a request reserves all of that window",
	Broken:  func(v schema.Values) bool { return windowsOf(v).overflows(reserveOf(v)) },
	Lua: luaOverflows + `
		return overflows(r, r, r.on_reply.reserve or 0)`,
}

var groupsFitReserve = schema.Invariant{
	Name:    "reserve_never_fits_a_group",
	Refusal: "its reserve " + neverFits + " in group_limits",
	Instead: reserveFits.Instead,
	Broken: func(v schema.Values) bool {
		return slices.ContainsFunc(v.Records("group_limits"), func(group schema.Values) bool {
			return groupWindowsOf(group).overflows(reserveOf(v))
		})
	},
	Lua: luaOverflows + `
		return any(r.group_limits or {}, function(group) return overflows(group, r, r.on_reply.reserve or 0) end)`,
}

func reserveOf(limit schema.Values) int64 { return limit.Record("on_reply").Int("reserve") }

const luaOverflows = `
		local function overflows(v, parent, units)
			local algorithm = v.period and "fixed" or v.window_type or parent.window_type
			local sizes = v.window_size or not v.period and parent.window_size or { true }
			return (v.overage or parent.overage or 0) == 0 and any(v.limit, function(capacity, i)
				local burst = v.burst_size and v.burst_size[i] or 0
				if capacity == 0 or not sizes[i] then return false end
				if algorithm == "leaky_bucket" then return units > burst + 1 end
				if algorithm == "token_bucket" and burst > 0 then return units > burst end
				return units > capacity
			end)
		end`

const cannotSettle = "needs window_type sliding, fixed or token_bucket, since the others cannot correct a charge"

var limitSettles = schema.Invariant{
	Name:    "limit_cannot_settle",
	Refusal: cannotSettle,
	Instead: "on_reply is ignored",
	Broken:  func(v schema.Values) bool { return !windowsOf(v).algorithm.CanAdjust() },
	Lua: `
		return r.window_type == "sliding_log" or r.window_type == "leaky_bucket"`,
}

var groupsSettle = schema.Invariant{
	Name:    "group_cannot_settle",
	Refusal: "each entry of group_limits " + cannotSettle,
	Instead: "on_reply is ignored for that group",
	Broken: func(v schema.Values) bool {
		return slices.ContainsFunc(v.Records("group_limits"), func(group schema.Values) bool {
			return !groupWindowsOf(group).algorithm.CanAdjust()
		})
	},
	Lua: `
		return any(r.group_limits or {}, function(group)
			return group.window_type == "sliding_log" or group.window_type == "leaky_bucket"
		end)`,
}

var groupIsBucket = schema.Invariant{
	Name:    "group_is_no_bucket",
	Refusal: "needs window_type token_bucket or leaky_bucket, in this group or in its limit",
	Instead: "burst_size is ignored",
	Broken:  func(v schema.Values) bool { return !groupWindowsOf(v).isBucket() },
	Lua: `
		return r.period ~= nil or not (r.window_type or r.parent.window_type):find("_bucket$")`,
}

var groupFitsLog = schema.Invariant{
	Name:    "group_overflows_log",
	Refusal: logTooLong,
	Instead: "that window is sliding",
	Broken: func(v schema.Values) bool {
		return groupWindowsOf(v).algorithm == limiter.SlidingLog &&
			slices.ContainsFunc(v.Ints("limit"), func(limit int64) bool { return limit > limiter.MaxLogLimit })
	},
	Lua: `
		return not r.period and (r.window_type or r.parent.window_type) == "sliding_log"
			and any(r.limit, function(limit) return limit > ` + strconv.Itoa(limiter.MaxLogLimit) + ` end)`,
}

var groupHasSizes = schema.Invariant{
	Name:    "group_lacks_sizes",
	Refusal: "must have an entry for each window of its limit, or else a window_size or period of its own",
	Instead: "only the windows that have an entry apply",
	Broken: func(v schema.Values) bool {
		written := groupWindowsOf(v)
		return len(written.limits) != len(written.sizes)
	},
	Lua: `
		return #r.limit ~= #(r.window_size or not r.period and r.parent.window_size or { true })`,
}

var groupHasPeriods = schema.Invariant{
	Name:    "group_cannot_have_overage",
	Refusal: overageNeedsPeriods,
	Instead: "overage is ignored",
	Broken:  func(v schema.Values) bool { return v.Int("overage") != groupWindowsOf(v).usableOverage() },
	Lua: `
		local algorithm = r.period and "fixed" or r.window_type or r.parent.window_type
		return r.overage ~= 0 and algorithm ~= "fixed" and algorithm ~= "sliding"`,
}

var expressionsHaveWindows = schema.Invariant{
	Name:    "expression_has_no_window",
	Refusal: "its limit has more entries than the field limit, which has one for each window",
	Instead: "the further entries are ignored",
	Broken: func(v schema.Values) bool {
		return len(v.Record("expressions").Strings("limit")) > len(v.Ints("limit"))
	},
	Lua: `
		return #(r.expressions.limit or {}) > #r.limit`,
}

var replyCostHasReply = schema.Invariant{
	Name:    "reply_cost_has_no_reply",
	Refusal: "its reply_cost needs on_reply in the same limit: add on_reply: {}",
	Instead: "reply_cost is ignored",
	Broken: func(v schema.Values) bool {
		return v.Record("expressions").String("reply_cost") != "" && !v.Has("on_reply")
	},
	Lua: `
		return (r.expressions.reply_cost or "") ~= "" and r.on_reply == nil`,
}

// secretHasHeader repeats a check that Kong skips for a vault reference.
var secretHasHeader = schema.Invariant{
	Name:    "secret_has_no_header",
	Refusal: "needs header_name, the header that carries it",
	Instead: "no request bypasses the limit by a header",
	Broken:  func(v schema.Values) bool { return !v.Has("header_name") },
	Lua: `
		return r.header_name == nil`,
}

// addressesParse finds what [fields.CIDR] cannot: an IPv6 address with the wrong number or size of groups.
var addressesParse = schema.Invariant{
	Name:    "address_is_malformed",
	Refusal: "has a malformed IPv6 address: correct or remove it",
	Instead: "that entry matches no client",
	Broken: func(v schema.Values) bool {
		return slices.ContainsFunc(v.Strings("ips"), func(text string) bool {
			_, err := parsePrefix(text)
			return err != nil
		})
	},
	Lua: `
		local function count_groups(text)
			local count = 0
			for group in (text == "" and "" or text .. ":"):gmatch("([^:]*):") do
				count = count + (group:find("^%x%x?%x?%x?$") and 1 or math.huge)
			end
			return count
		end
		return any(r.ips, function(entry)
			local address = entry:match("^[^/]*")
			if not address:find(":") then return false end
			local head, a, b, c, d = address:match("^(.*:)(%d+)%.(%d+)%.(%d+)%.(%d+)$")
			if head then
				local function is_wrong(byte) return tonumber(byte) > 255 or byte:find("^0.") end
				if any({ a, b, c, d }, is_wrong) then return true end
				address = head .. "0:0"
			end
			local left, right = address:match("^(.-)::(.*)$")
			if left then return count_groups(left) + count_groups(right) > 7 end
			return count_groups(address) ~= 8
		end)`,
}
