-- The periods of calendar windows. Those of UTC are worked out here. Go knows the time zones, and sends the turns
-- of any other calendar with the settings.

local floor = math.floor

local DAY = 86400000

local calendar = {}

-- Returns the start of a UTC month, counted from January of the year 0.
local function month_start(months)
  local year, month = floor((months - 2) / 12), (months - 2) % 12 -- from March, so leap days come last
  local days = year * 365 + floor(year / 4) - floor(year / 100) + floor(year / 400) + floor((153 * month + 2) / 5)
  return (days - 719468) * DAY
end

-- The last answer of utc_bounds, which most keys of a run share.
local last_size, last_start, last_finish

-- Returns the start and end of the UTC day, week, month or year that t falls in.
function calendar.utc_bounds(size, t)
  if size <= 7 * DAY then
    local start = t - (t + 3 * DAY) % size -- 1970 began three days after a Monday
    return start, start + size
  end
  if size == last_size and last_start <= t and t < last_finish then
    return last_start, last_finish
  end
  local step = size > 31 * DAY and 12 or 1
  local months = 1970 * 12 + floor(t / (365.2425 / 12 * DAY)) + 1 -- never too early
  months = months - months % step
  local start, finish = month_start(months), nil
  while start > t do
    months = months - step
    start, finish = month_start(months), start
  end
  last_size = size
  last_start, last_finish = start, finish or month_start(months + step)
  return last_start, last_finish
end

-- Returns the start and end of the counter's period that t falls in. The turns cover a whole period on either side
-- of the node's time, so only a node whose clock is further out than that gets UTC's.
function calendar.bounds(counter, t)
  local turns = counter.terms.calendar ~= '' and counter.turns or ''
  for pos = 1, #turns - 8, 8 do
    local start, finish = struct.unpack('>dd', turns, pos)
    if start <= t and t < finish then
      return start, finish
    end
  end
  return calendar.utc_bounds(counter.size, t)
end

return calendar
