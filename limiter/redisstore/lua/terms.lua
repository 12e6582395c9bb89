-- A counter's terms, which only some have: its grants, its last threshold, and a period that does not follow UTC.
-- They are stored in the field '+FIELD', and what the threshold is a percentage of in '%FIELD'.

local function is_window(counter)
  return counter.algorithm.ledger or counter.algorithm == require 'window'
end

-- Takes a window's bounds from its terms.
local function read_bounds(counter, terms, written_at, start, finish, previous)
  -- The state is newer than the terms if release 0.1.0 wrote it last, which turned every window by UTC.
  if counter.at > written_at and counter.at >= finish then
    terms.previous_grant = counter.at - finish < counter.size / 2 and terms.grant or 0
    terms.grant = 0
    return
  elseif counter.at > written_at then
    counter.count, counter.previous = counter.count + counter.previous, previous
  end
  counter.at, terms.finish = start, finish
end

-- Returns the terms of a counter whose state has been read. decodeCounter in stored.go does the same.
local function load(check, counter, now)
  local state, stored = check.stored[counter.place], check.stored[counter.place + 1]
  local terms = {
    grant = 0, previous_grant = 0, calendar = counter.calendar or '', finish = false,
    last_threshold = 0, threshold_expires = 0, base = 0, owner = 0, stored = stored,
  }
  if state and counter.defaults then -- the call's calendar is not to replace the stored one
    terms.calendar = stored and stored:sub(8 * 8 + 1) or ''
  end
  if not (state and stored) then
    return terms
  end
  local written_at, start, finish, previous, pos = struct.unpack('>dddd', stored)
  terms.grant, terms.previous_grant, terms.last_threshold, terms.threshold_expires = struct.unpack('>dddd', stored, pos)
  if is_window(counter) then
    read_bounds(counter, terms, written_at, start, finish, previous)
  end
  if terms.threshold_expires > now then
    terms.stored_base = redis.call('HMGET', check.key, '%' .. counter.field)[1]
    if terms.stored_base then
      terms.base, terms.owner = struct.unpack('>dd', terms.stored_base)
    end
  end
  return terms
end

-- Returns whether a window has the bounds that it would be given without terms.
local function follows_utc(counter)
  local start = counter.at - counter.at % counter.size
  local finish = start + counter.size
  if counter.algorithm.ledger then
    start, finish = require('calendar').utc_bounds(counter.size, counter.at)
  end
  return counter.at == start and counter.finish == finish
end

local function write(key, counter, terms, now)
  local bounds = counter.finish and struct.pack('>dddd', counter.at, counter.at, counter.finish, counter.previous)
    or struct.pack('>dddd', 0, 0, 0, 0)
  local value = bounds
    .. struct.pack('>dddd', terms.grant, terms.previous_grant, terms.last_threshold, terms.threshold_expires)
    .. terms.calendar
  if value ~= terms.stored then
    redis.call('HSET', key, '+' .. counter.field, value)
  end
  local base = terms.threshold_expires > now and struct.pack('>dd', terms.base, terms.owner)
  if base and base ~= terms.stored_base then
    redis.call('HSET', key, '%' .. counter.field, base)
  end
end

-- Stores a counter's terms, or deletes them if they say nothing. Returns until when the key must be kept.
local function save(check, counter, now)
  local terms, ledger = counter.terms, counter.algorithm.ledger
  local needed_until = ledger and ledger.save(check, counter, now) or 0
  if terms.calendar ~= '' or terms.grant + terms.previous_grant > 0 or terms.threshold_expires > now
    or terms.stored and counter.finish and not follows_utc(counter) then
    write(check.key, counter, terms, now)
  elseif terms.stored then
    redis.call('HDEL', check.key, '+' .. counter.field, '%' .. counter.field)
  end
  return math.max(needed_until, terms.threshold_expires)
end

return { load = load, save = save }
