-- An operator's writes. A message has one check, as in decide.lua, and its input ends with the operation's amount.
-- The reply ends with what the operation added.

local hash = require 'hash'
local wire = require 'wire'

local GRANT, IMPORT_NEW = 0, 1 -- what a message asks for; otherwise it raises a count to an imported one
local MAX_GRANT = 2 ^ 50

-- Adds to the limit of each current window, once.
local function grant(check, amount)
  check.changed = check.seq > check.last_seq
  if not check.changed then
    return 0
  end
  for _, counter in ipairs(check.counters) do
    if not counter.terms then
      require('terms').load(counter)
    end
    counter.terms.grant = math.min(counter.terms.grant + amount, MAX_GRANT)
  end
  return amount
end

-- Charges what another limiter has counted. Its total is the call's sequence number, so the source's record holds
-- the total of the last import.
local function import(check, only_new, now)
  local counter, total = check.counters[1], check.seq
  local at = check.admitted_at > 0 and check.admitted_at or now
  local which = counter.finish and at < counter.at and 'previous' or 'count'
  local before = counter[which]
  counter.algorithm.charge(counter, at, math.max(total - (only_new and check.last_seq or before), 0), now)

  local added = counter[which] - before
  check.changed = total > check.last_seq or added > 0
  check.seq = math.max(total, check.last_seq)
  return added
end

local function run(settings, first_key, input)
  local check, now = settings.checks[1], settings.now
  local amount = struct.unpack('>d', input, wire.read_input(settings.checks, first_key, input))
  hash.load(check, now)
  local added
  if settings.intent == GRANT then
    added = grant(check, amount)
  else
    added = import(check, settings.intent == IMPORT_NEW, now)
  end
  if check.changed then
    hash.save(check, now)
  end
  return wire.reply(settings, true) .. struct.pack('>d', added)
end

return wire.run_each(run)
