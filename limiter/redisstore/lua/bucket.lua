-- Token and leaky buckets. Both have a level, which each request raises by its cost and which drains by `limit` in
-- each `size`. At the time `at` it was `count` whole units, and `previous` parts of which `size` make a unit.

local mul_div = require('exact').mul_div

local MAX_COUNT = 2 ^ 52
local CENTURY = 36500 * 86400000

local bucket = {}

local function capacity(counter)
  if counter.limit == 0 then
    return 0
  elseif counter.queues then
    return counter.burst + 1
  end
  return counter.burst > 0 and counter.burst or counter.limit
end

local function set_level(counter, count, parts)
  if count < 0 then
    count, parts = 0, 0
  end
  counter.count, counter.previous = count, parts
end

-- Drains the bucket until now. Returns whether the clock has been set back by more than a window.
function bucket.advance(counter, now)
  local size, elapsed = counter.size, now - counter.at
  if elapsed > 0 then
    local rest = elapsed % size
    local whole, parts = mul_div(counter.limit, rest, size)
    whole = whole + (elapsed - rest) / size * counter.limit
    if parts > counter.previous then
      whole, parts = whole + 1, parts - size
    end
    set_level(counter, counter.count - whole, counter.previous - parts)
  end
  local clock_set_back = -elapsed > size
  if elapsed > 0 or clock_set_back then
    counter.at = now
  end
  return clock_set_back
end

function bucket.room(counter)
  local used, most = counter.previous > 0 and counter.count + 1 or counter.count, capacity(counter)
  return most - used, used, most
end

-- Adds units, or refunds them if they are negative and less than a window old.
function bucket.charge(counter, at, units, now)
  if units < 0 and at + counter.size <= now then
    return
  end
  -- A token bucket goes into debt for one window at most.
  local most = counter.queues and MAX_COUNT or math.max(counter.count, capacity(counter) + counter.limit - 1)
  if counter.count + units > most then
    set_level(counter, most, 0)
  else
    set_level(counter, counter.count + units, counter.previous)
  end
end

function bucket.needed_until(counter, now)
  return now + math.min(math.ceil((counter.count + 1) * counter.size / math.max(counter.limit, 1)), CENTURY)
end

return bucket
