-- An operator's writes; operator.go and import.go are the other end. A message has one check, as in decide.lua, and its
-- input ends with the operation's operands. The reply ends with its results.

local hash = require 'hash'
local wire = require 'wire'

local MAX_GRANTED = 2 ^ 50
local ID_LIFE = 30 * 86400000 -- for how long the id of a grant keeps its key, at least

local function plus(granted, units)
  return math.min(math.max(granted + units, 0), MAX_GRANTED)
end

-- Adds to the grants of a counter's present window. The thresholds follow.
local function add_grants(counter, grant, kept, now)
  local terms = counter.terms
  terms.grant = plus(terms.grant, grant)
  if counter.ledger then
    counter.kept = plus(counter.kept, kept)
  end
  if terms.threshold_expires > now and terms.base > 0 then
    local _, used = counter.algorithm.room(counter, now)
    require('threshold').rebase(terms, plus(terms.base, grant + kept), used)
  end
end

-- What an edit does to one counter, by its intent. Each returns the units that it has taken back, if any.
local edits = {}

function edits.amend(counter, now, grant, kept, previous_grant, previous_kept)
  if previous_grant ~= 0 or previous_kept ~= 0 then
    require('history').amend_previous(counter, function(period)
      period.grant = plus(period.grant, previous_grant)
      period.kept = plus(period.kept, previous_kept)
    end)
  end
  add_grants(counter, grant, kept, now)
end

-- Requests may have spent some of the grant since it was read.
function edits.revoke(counter, now, grant, kept)
  local unspent_grant, unspent_kept = require('history').unspent(counter)
  grant, kept = math.max(grant, -unspent_grant), math.max(kept, -unspent_kept)
  add_grants(counter, grant, kept, now)
  return -grant - kept
end

function edits.reset(counter)
  local terms = counter.terms
  if counter.ledger then
    counter.kept = select(2, require('history').unspent(counter))
    counter.covered = 0
    counter.ledger.cleared = counter.ledger.stamp
  else
    counter.previous = 0
  end
  if counter.list then
    redis.call('DEL', counter.list)
  end
  counter.count, terms.grant = 0, 0
  terms.last_threshold, terms.threshold_expires = 0, 0
end

-- Makes an edit that Go has planned from a reading of the key, unless that is out of date. Returns whether it was made,
-- and the most that it took back from a counter.
local function edit(check, intent, now, input, pos)
  local valid_until, old_journal, new_journal
  valid_until, old_journal, new_journal, pos = struct.unpack('>dI4c0I4c0', input, pos)
  local journal = redis.call('HMGET', check.key, 'grants')[1] or ''
  if journal ~= old_journal or now >= valid_until then
    return struct.pack('>Bd', 0, 0)
  end

  local most = 0
  for _, counter in ipairs(check.counters) do
    local grant, kept, previous_grant, previous_kept
    grant, kept, previous_grant, previous_kept, pos = struct.unpack('>dddd', input, pos)
    counter.terms = counter.terms or require('terms').load(check, counter, now)
    most = math.max(most, edits[intent](counter, now, grant, kept, previous_grant, previous_kept) or 0)
    if counter.ledger and new_journal ~= journal then
      counter.ledger.revised = counter.ledger.stamp
    end
  end
  if intent == 'reset' then
    require('lift').make(check, now)
  end
  hash.save(check, now)

  if new_journal ~= journal then
    redis.call('HSET', check.key, 'grants', new_journal)
    local life = redis.call('HMGET', check.key, 'life')[1]
    require('life')(check.key, life, now + ID_LIFE, check.record_life, now)
  end
  return struct.pack('>Bd', 1, most)
end

-- Bans the key for so long, or lifts its ban for 0. Returns whether it had one.
local function ban(check, length, now)
  local had_one = check.ban
  require('lift').make(check, now)
  if length > 0 then
    require('ban').set(check, now + length, length)
  end
  hash.save(check, now)
  return struct.pack('>B', had_one and 1 or 0)
end

-- Charges what another limiter has counted, and returns how much that was. Its total is the call's sequence number.
local function import(check, last_total, only_new, now)
  local counter, total = check.counters[1], check.seq
  local at = check.stamp > 0 and check.stamp or now
  local which = counter.finish and at < counter.at and 'previous' or 'count'
  local before = counter[which]
  counter.algorithm.charge(counter, at, math.max(total - (only_new and last_total or before), 0), now)

  local added = counter[which] - before
  check.seq = math.max(total, last_total)
  if total > last_total or added > 0 then
    hash.save(check, now)
  end
  return struct.pack('>d', added)
end

local function run(checks, intent, now, input, pos)
  local check = checks[1]
  local last_seq = hash.load(check, now)
  check.outcome, check.units = 0, 0
  if edits[intent] then
    return true, edit(check, intent, now, input, pos)
  elseif intent == 'ban' then
    return true, ban(check, struct.unpack('>d', input, pos), now)
  end
  return true, import(check, last_seq, intent == 'import new', now)
end

return require('batch')(function(text)
  return wire.read_settings(text, run)
end)
