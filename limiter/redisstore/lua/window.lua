-- Sliding and fixed windows. A counter's window runs from `at` to `finish`. `count` is what it has been charged, and
-- `previous` what the window before it was.
--
-- Each algorithm has the four functions of this one.

-- Lets time pass until now. Returns whether the clock has been set back by more than a window.
local function advance(counter, now)
  local at, size = counter.at, counter.size
  local finish = counter.terms and counter.terms.finish or at - at % size + size
  counter.finish = finish
  if now >= finish or at - now > size then
    return require('turn').to_now(counter, now)
  end
  return false
end

-- Returns how many more units the counter has room for, how many it has used, and its limit with its grants.
local function room(counter, now)
  local used, allowance, fading = counter.count, counter.limit, counter.previous
  local terms = counter.terms
  if terms then
    allowance, fading = allowance + terms.grant, fading - terms.previous_grant
  end
  if fading > 0 and counter.slides then
    used = used + require('fade')(fading, math.min(counter.finish - now, counter.size), counter.size)
  end
  local overage = counter.burst
  return (overage < 0 and 2 ^ 53 or allowance + overage) - used, used, allowance
end

-- Adds units that were used at the given time, or refunds them if they are negative.
local function charge(counter, at, units)
  local which = at >= counter.at and 'count' or at >= counter.at - counter.size and 'previous'
  if which then
    local sum = counter[which] + units
    counter[which] = sum < 0 and 0 or sum > 2 ^ 52 and 2 ^ 52 or sum
  end
end

-- Returns until when the counter must be kept.
local function needed_until(counter)
  return counter.slides and counter.finish + counter.size or counter.finish
end

return { advance = advance, room = room, charge = charge, needed_until = needed_until }
