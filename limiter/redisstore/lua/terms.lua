-- A counter's terms, which only some have: its grants, its last threshold, and a period that does not follow UTC.

local pack = struct.pack

local CALENDAR = 2 -- as in limiter.Algorithm, where the windows come first

local M = {}

-- Gives a counter its terms, after its state has been read. decodeCounter in stored.go does the same.
function M.load(counter, stored, state)
  local terms = { grant = 0, previous_grant = 0, last_threshold = 0, threshold_expires = 0, stored = stored }
  counter.terms = terms
  if not (stored and state) then
    return
  end
  local written_at, start, finish, previous, pos = struct.unpack('>dddd', stored)
  terms.grant, terms.previous_grant, terms.last_threshold, terms.threshold_expires = struct.unpack('>dddd', stored, pos)
  if counter.kind > CALENDAR then
    return
  end

  -- The state is newer than the terms if release 0.1.0 wrote it last, which turned every window by UTC.
  if counter.at > written_at and counter.at >= finish then
    terms.previous_grant = counter.at - finish < counter.size / 2 and terms.grant or 0
    terms.grant = 0
    return
  elseif counter.at > written_at then
    counter.count, counter.previous = counter.count + counter.previous, previous
  end
  counter.at, counter.finish = start, finish
end

-- Returns whether a window is one that would be assumed without terms.
local function follows_utc(counter)
  local start = counter.at - counter.at % counter.size
  local finish = start + counter.size
  if counter.kind == CALENDAR then
    start, finish = require('calendar').utc_bounds(counter.size, counter.at)
  end
  return counter.at == start and counter.finish == finish
end

-- Stores a counter's terms, or deletes them if they say nothing.
function M.save(key, counter, now)
  local terms, calendar, field = counter.terms, counter.calendar or '', '+' .. counter.field
  local is_window = counter.kind <= CALENDAR
  local needed = calendar ~= '' or terms.grant + terms.previous_grant > 0 or terms.threshold_expires > now
    or is_window and not follows_utc(counter)
  if not needed then
    if terms.stored then
      redis.call('HDEL', key, field)
    end
    return
  end
  local period = is_window and pack('>dddd', counter.at, counter.at, counter.finish, counter.previous)
    or pack('>dddd', 0, 0, 0, 0)
  local value = period
    .. pack('>dddd', terms.grant, terms.previous_grant, terms.last_threshold, terms.threshold_expires) .. calendar
  if value ~= terms.stored then
    redis.call('HSET', key, field, value)
  end
end

-- Returns a counter's terms as a reply has them.
function M.report(counter)
  local terms, finish = counter.terms, counter.finish or 0
  local regular = finish - counter.at == counter.size and counter.at % counter.size == 0
  return pack('>ddddd',
    regular and 0 or finish, terms.grant, terms.previous_grant, terms.last_threshold, terms.threshold_expires)
end

return M
