-- An operator's writes. A message has one check, as in decide.lua, and its input ends with the operation's amount.
-- The reply ends with what the operation added.

local hash = require 'hash'
local wire = require 'wire'

local MAX_GRANT = 2 ^ 50

-- Adds to the limit of each current window, once.
local function grant(check, last_seq, amount, now)
  check.changed = check.seq > last_seq
  if not check.changed then
    return 0
  end
  for _, counter in ipairs(check.counters) do
    counter.terms = counter.terms or require('terms').load(check, counter, now)
    counter.terms.grant = math.min(counter.terms.grant + amount, MAX_GRANT)
  end
  return amount
end

-- Charges what another limiter has counted. Its total is the call's sequence number, so the source's record holds
-- the total of the last import.
local function import(check, last_seq, only_new, now)
  local counter, total = check.counters[1], check.seq
  local at = check.stamp > 0 and check.stamp or now
  local which = counter.finish and at < counter.at and 'previous' or 'count'
  local before = counter[which]
  counter.algorithm.charge(counter, at, math.max(total - (only_new and last_seq or before), 0), now)

  local added = counter[which] - before
  check.changed = total > last_seq or added > 0
  check.seq = math.max(total, last_seq)
  return added
end

local function run(checks, intent, now, input, pos)
  local check = checks[1]
  local last_seq = hash.load(check, now)
  check.outcome, check.units = 0, 0
  local added
  if intent == 'grant' then
    added = grant(check, last_seq, struct.unpack('>d', input, pos), now)
  else
    added = import(check, last_seq, intent == 'import new', now)
  end
  if check.changed then
    hash.save(check, now)
  end
  return true, struct.pack('>d', added)
end

return require('batch')(function(text)
  return wire.read_settings(text, run)
end)
