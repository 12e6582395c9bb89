-- Loads and saves the hash that holds all of one key. docs/how-it-works.md describes what is stored.
--
-- A check's `fields` are 'life', its node's dedup record, 'ban', those of each counter, and with receipts '@repeats'.
-- `stored` has their values, with false for one that is missing.

-- Reads a counter and brings it up to now.
local function load_counter(check, counter, stored, now)
  local state, terms = stored[counter.place], stored[counter.place + 1]
  local defaults = counter.defaults -- only if the call's own limit is not to replace the stored one
  local limit, burst
  if state then
    counter.at, counter.count, counter.previous, limit, burst = struct.unpack('>ddddd', state)
  else
    counter.at, counter.count, counter.previous = 0, 0, 0
  end
  if defaults then
    counter.limit, counter.burst = limit or defaults.limit, burst or defaults.burst
  elseif state and (limit ~= counter.limit or burst ~= counter.burst) and not counter.unchecked then
    check.changed = true
  end
  counter.saved = false
  counter.terms = (terms or counter.notify_at) and require('terms').load(check, counter, now) or false

  local clock_set_back = counter.algorithm.advance(counter, now, check, limit)
  if clock_set_back then
    check.changed = true
    require('threshold').rewind(counter, now)
  end
end

-- Reads a check's ban and counters. Returns the sequence number of the last call in its node's slot.
local function load(check, now)
  local stored = redis.call('HMGET', check.key, unpack(check.fields))
  check.stored, check.changed = stored, false
  if check.receipts then
    check.may_be_charged = check.repeats or stored[check.repeats_place] -- see receipts.lua
  end
  check.ban = stored[3] and require('ban').load(check, stored[3], now)
  if check.ban or check.seen_ban then
    require('lift').load(check, now)
  elseif check.lift then
    check.lift = false
  end
  local counters = check.counters
  for i = 1, #counters do
    load_counter(check, counters[i], stored, now)
  end
  return stored[2] and struct.unpack('>d', stored[2]) or 0
end

local writes = { nil, nil, nil, nil } -- the fields and values of one HSET

-- Writes a check's dedup record, counters and ban.
local function save(check, now)
  local key, needed_until = check.key, now + check.record_life
  local record = struct.pack('>dBdd', check.seq, check.outcome, check.charged_at or now, needed_until)
  if check.options and (check.threshold or check.started_ban or check.partial) then
    local threshold = check.threshold or { percent = 0, before = 0 }
    record = record
      .. struct.pack('>BBBd', threshold.percent, threshold.before, check.started_ban and 1 or 0, check.units)
  end
  writes[1], writes[2] = check.fields[2], check.receipts and record .. check.receipts or record

  local counters = check.counters
  for i = 1, #counters do
    local counter = counters[i]
    local state = struct.pack('>ddddd', counter.at, counter.count, counter.previous, counter.limit, counter.burst)
    writes[2 * i + 1], writes[2 * i + 2], counter.saved = counter.field, state, state
    local counter_until = counter.algorithm.needed_until(counter, now)
    if counter.terms then
      counter_until = math.max(counter_until, require('terms').save(check, counter, now))
    end
    if counter_until > needed_until then
      needed_until = counter_until
    end
  end
  redis.call('HSET', key, unpack(writes, 1, 2 * #counters + 2))
  if check.ban then
    needed_until = math.max(needed_until, require('ban').save(check))
  end
  if check.lift then
    needed_until = math.max(needed_until, require('lift').save(check))
  end
  require('life')(key, check.stored[1], needed_until, check.record_life, now)
end

return { load = load, save = save }
