-- Sliding, fixed and calendar windows. A counter's window runs from `at` to `finish`. `count` is what it has been
-- charged, and `previous` what the window before it was.

local SLIDING, CALENDAR = 0, 2 -- as in limiter.Algorithm
local MAX_COUNT = 2 ^ 52

local window = {}

-- Moves on to the window that now falls in, if the counter's own has ended. Returns whether the clock has been set
-- back by more than a window.
function window.advance(counter, now)
  local at, size = counter.at, counter.size
  local finish = counter.finish
  if not finish then
    finish = counter.kind == CALENDAR and select(2, require('calendar').utc_bounds(size, at)) or at - at % size + size
    counter.finish = finish
  end
  if now >= finish then
    require('turn').forward(counter, now)
  elseif at - now > size then
    require('turn').back(counter, now)
    return true
  end
  return false
end

-- Returns how much is used, and the limit with its grant. A sliding window adds its share of the one before,
-- without that window's grant and without the unit that is just fading.
local function usage(counter, now)
  local used, limit, fading, terms = counter.count, counter.limit, counter.previous, counter.terms
  if terms then
    limit, fading = limit + terms.grant, fading - terms.previous_grant
  end
  if fading > 0 and counter.kind == SLIDING then
    local size = counter.size
    local whole, rest = require('exact').mul_div(fading, now > counter.at and counter.finish - now or size, size)
    used = used + ((rest > 0 or whole == 0) and whole or whole - 1)
  end
  return used, limit
end
window.usage = usage

-- A request that costs nothing yet still needs some room.
function window.fits(counter, cost, now)
  local used, limit = usage(counter, now)
  return used + (cost > 0 and cost or 1) <= limit
end

-- Adds units to the window that they were used in, or refunds them if they are negative.
function window.charge(counter, at, units)
  local which = 'count'
  if at < counter.at then
    -- A calendar has days of 25 hours, months of 31 days and leap years.
    local longest = counter.kind == CALENDAR and counter.size + counter.size / 20 or counter.size
    if at < counter.at - longest then
      return
    end
    which = 'previous'
  end
  local sum = counter[which] + units
  counter[which] = sum < 0 and 0 or sum > MAX_COUNT and MAX_COUNT or sum
end

-- Returns until when the counter must be kept.
function window.needed_until(counter)
  local kind, size = counter.kind, counter.size
  if kind == SLIDING then
    return counter.finish + size
  elseif kind == CALENDAR then -- through the next period, which a change of calendar can lengthen
    return counter.finish + size + size / 20 + (counter.terms and size / 2 or 0)
  end
  return counter.finish
end

return window
