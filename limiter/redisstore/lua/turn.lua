-- Turns a counter of window.lua to another window.

local CALENDAR = 2 -- as in limiter.Algorithm

local turn = {}

-- Returns the start and end of the window that t falls in.
local function bounds(counter, t)
  if counter.kind == CALENDAR then
    return require('calendar').bounds(counter, t)
  end
  local start = t - t % counter.size
  return start, start + counter.size
end

-- Ends the counter's window, and starts the one that now falls in.
function turn.forward(counter, now)
  local ended, half = counter.finish, counter.size / 2
  local start, finish = bounds(counter, now)
  if start < ended then -- the calendar has changed, and a very short period would be a fresh quota
    start = ended
    if finish - start < half then
      finish = select(2, bounds(counter, finish))
    end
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
end

-- Follows a clock that has been set back. The counts stay.
function turn.back(counter, now)
  counter.at, counter.finish = bounds(counter, now)
end

return turn
