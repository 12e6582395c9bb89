-- Sliding logs. The key `list` has the time of each admitted unit, oldest first, and `count` is their number.

local call = redis.call

local MAX_LIMIT = 10000
local MAX_PUSH = 2000 -- Lua passes a function only so many arguments

local log = {}

local function entry(counter, index)
  return tonumber(call('LINDEX', counter.list, index)) or 0
end

-- Returns how many entries are dated t or earlier.
local function count_until(counter, t)
  local low, high = 0, counter.count
  while low < high do
    local middle = math.floor((low + high) / 2)
    if entry(counter, middle) <= t then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

local function append(counter, at, units)
  local time, entries = string.format('%d', at), {}
  for i = 1, math.min(units, MAX_PUSH) do
    entries[i] = time
  end
  for left = units, 1, -MAX_PUSH do
    call('RPUSH', counter.list, unpack(entries, 1, math.min(left, MAX_PUSH)))
  end
  call('PEXPIRE', counter.list, string.format('%d', counter.size + 5000))
  counter.count, counter.newest = counter.count + units, at
end

-- Drops what has expired, and counts the rest. Returns whether the clock has been set back by more than a window,
-- in which case the later entries are dated now.
function log.advance(counter, now)
  counter.count = call('LLEN', counter.list)
  if counter.count > 0 and entry(counter, 0) <= now - counter.size then
    local expired = count_until(counter, now - counter.size)
    call('LTRIM', counter.list, expired, -1)
    counter.count = counter.count - expired
  end
  counter.newest = counter.count > 0 and entry(counter, -1) or 0
  if counter.newest - now <= counter.size then
    return false
  end

  local later = counter.count - count_until(counter, now)
  call('LTRIM', counter.list, 0, -later - 1)
  counter.count = counter.count - later
  append(counter, now, math.min(later, MAX_LIMIT))
  return true
end

function log.room(counter)
  return counter.limit - counter.count, counter.count, counter.limit
end

-- Adds units, or removes those of the given time if they are negative.
function log.charge(counter, at, units, now)
  if units < 0 then
    counter.count = counter.count - call('LREM', counter.list, units, string.format('%d', at))
  elseif units > 0 and at + counter.size > now then
    append(counter, math.max(math.min(at, now), counter.newest), math.min(units, MAX_LIMIT))
  end
end

function log.needed_until(counter, now)
  return now + counter.size
end

-- Returns the time of the oldest entry, and that of the last one which must expire before the cost fits.
function log.summarize(counter, cost)
  local in_the_way = math.min(counter.count + math.max(cost, 1) - counter.limit, counter.count)
  return entry(counter, 0), in_the_way > 0 and entry(counter, in_the_way - 1) or 0
end

return log
