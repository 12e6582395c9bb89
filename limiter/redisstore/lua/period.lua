-- Calendar periods. They are fixed windows whose bounds come from calendar.lua, with a ledger.

local calendar = require 'calendar'
local ledger = require 'ledger'
local window = require 'window'

-- stored_limit is the limit that was last applied to the counter, or nil if it is new.
local function advance(counter, now, check, stored_limit)
  counter.terms = counter.terms or require('terms').load(check, counter, now)
  counter.finish = counter.terms.finish or select(2, calendar.utc_bounds(counter.size, counter.at))
  ledger.open(check, counter, stored_limit, now)
  local clock_set_back = false
  if now >= counter.finish or counter.at - now > counter.size then
    clock_set_back = require('turn').to_now(counter, now, calendar.bounds, require('history').close)
  end
  ledger.resume(check, counter)
  return clock_set_back
end

-- What was served under a higher limit stays covered, and kept grants come on top.
local function room(counter, now)
  local left, used, allowance = window.room(counter, now)
  return left + math.max(counter.covered - counter.limit, 0) + counter.kept, used, allowance + counter.kept
end

local function charge(counter, at, units)
  local longest = counter.size + counter.size / 20 -- a day of 25 hours, a month of 31 days or a leap year
  if at >= counter.at then
    window.charge(counter, at, units)
    counter.covered = math.min(counter.covered, counter.count)
  elseif at >= counter.at - longest and units ~= 0 then
    window.charge(counter, counter.at - 1, units)
    require('history').amend_previous(counter)
  end
end

local HISTORY = 13 -- limiter.MaxHistory
local CENTURY = 36500 * 86400000

-- A period stays readable through those that follow it. A kept grant never expires.
local function needed_until(counter)
  return counter.finish + (counter.kept > 0 and CENTURY or HISTORY * (counter.size + counter.size / 20))
end

return { advance = advance, room = room, charge = charge, needed_until = needed_until, ledger = ledger }
