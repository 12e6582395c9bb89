-- Calendar periods. They are fixed windows whose bounds come from calendar.lua, with a ledger.

local calendar = require 'calendar'
local ledger = require 'ledger'
local window = require 'window'

-- stored_limit is the limit that was last applied to the counter, or nil if it is new.
local function advance(counter, now, check, stored_limit)
  counter.terms = counter.terms or require('terms').load(check, counter, now)
  counter.finish = counter.terms.finish or select(2, calendar.utc_bounds(counter.size, counter.at))
  counter.stored_limit, counter.ledger_stored = stored_limit, check.stored[counter.place + 2]
  counter.kept, counter.covered = 0, 0
  ledger.open(check, counter, now)
  local clock_set_back = false
  if now >= counter.finish or counter.at - now > counter.size then
    clock_set_back = require('turn').to_now(counter, now, calendar.bounds, ledger.close)
  end
  ledger.restore(check, counter, now)
  return clock_set_back
end

-- What was served under a higher limit stays covered, and kept grants come on top.
local function room(counter, now)
  local left, used, allowance = window.room(counter, now)
  return left + math.max(counter.covered - counter.limit, 0) + counter.kept, used, allowance + counter.kept
end

-- A calendar has days of 25 hours, months of 31 days and leap years.
local function longest(counter)
  return counter.size + counter.size / 20
end

local function charge(counter, at, units)
  if at >= counter.at then
    window.charge(counter, at, units)
    counter.covered = math.min(counter.covered, counter.count)
  elseif at >= counter.at - longest(counter) then
    window.charge(counter, counter.at - 1, units)
    ledger.late(counter, at, units)
  end
end

-- The count is kept through the next period, which a change of calendar can lengthen by half.
local function needed_until(counter)
  return counter.finish + longest(counter) + (counter.terms.calendar ~= '' and counter.size / 2 or 0)
end

return { advance = advance, room = room, charge = charge, needed_until = needed_until, ledger = ledger }
