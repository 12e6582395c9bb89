-- Turns a window or a calendar period to the one that the present falls in.

local function regular_bounds(counter, t)
  local start = t - t % counter.size
  return start, start + counter.size
end

-- bounds(counter, t) returns the start and end of the window that t falls in. close(counter, start, finish) is told
-- of the next window before the counter leaves its own. Both are optional.
--
-- Returns whether it was the clock that has been set back. The counts then stay.
local function to_now(counter, now, bounds, close)
  bounds = bounds or regular_bounds
  local start, finish = bounds(counter, now)
  local ended, half = counter.finish, counter.size / 2
  if now < ended then
    counter.at, counter.finish = start, finish
    return true
  end

  if start < ended then -- the calendar has changed, and a very short period would be a fresh quota
    start = ended
    if finish - start < half then
      finish = select(2, bounds(counter, finish))
    end
  end
  if close then
    close(counter, start, finish)
  end
  local follows = start - ended < half -- or else a whole window has passed unused
  counter.at, counter.finish = start, finish
  counter.previous = follows and counter.count or 0
  counter.count = 0
  local terms = counter.terms
  if terms then
    terms.previous_grant = follows and terms.grant or 0
    terms.grant = 0
  end
  return false
end

return { to_now = to_now }
