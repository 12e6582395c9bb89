-- Puts back what Redis has lost of a calendar counter, from a node's sighting; gaps.lua says how that is found.
--
-- The sighting then takes the place of the gap's own counts. So an earlier sighting of another node changes nothing,
-- and a later one adds only the rest, which is negative if it has seen a refund or a reset. Grants come back
-- separately, by their ids: see SyncJournal in keeper.go.

local history = require 'history'

local function read_sighting(input, stamp, pos)
  local seen = { stamp = stamp }
  seen.start, seen.count, seen.previous, seen.limit, seen.covered, seen.previous_limit, seen.previous_covered =
    struct.unpack('>ddddddd', input, pos)
  return seen
end

-- Returns what an earlier state had counted in the counter's present period, and in the one before.
local function by_period(counter, state)
  if state.start >= counter.at then
    return state.count, state.previous
  elseif history.is_previous(counter, state.start) then
    return 0, state.count
  end
  return 0, 0
end

local function restore_present(counter, seen, units)
  local ledger = counter.ledger
  counter.count = math.max(counter.count + units, 0)
  local covered = seen.covered
  if ledger.limit < seen.limit then -- a request has lowered it since
    covered = math.max(covered, counter.covered, math.min(seen.count, seen.limit))
  end
  counter.covered = math.min(covered, counter.count)
  ledger.restored = ledger.restored + units
end

local function restore_previous(counter, seen, units, was_empty)
  local limit, covered = seen.previous_limit, seen.previous_covered
  if seen.start < counter.at then
    limit, covered = seen.limit, seen.covered
  end
  counter.previous = math.max(counter.previous + units, 0)
  counter.ledger.restored = counter.ledger.restored + units
  if limit < 0 and units == 0 and not was_empty then
    return
  end
  history.amend_previous(counter, function(period)
    if limit >= 0 then
      period.limit, period.covered = limit, covered
    end
    if was_empty then -- so the periods before it are lost, if there were any
      period.start = 0
    end
  end)
end

local function put_back(check, counter, pos_of_gap, seen_stamp, pos_of_sighting)
  local ledger = counter.ledger
  local seen = read_sighting(counter.ledger_input, seen_stamp, pos_of_sighting)
  local found = require('gaps').narrow(ledger, pos_of_gap, seen)
  if ledger.limit == found.limit then -- or else a request has applied another since
    ledger.limit = seen.limit
  end

  local seen_present, seen_previous = by_period(counter, seen)
  local found_present, found_previous = by_period(counter, found)
  local reset_at = ledger.cleared > seen.stamp and ledger.cleared / 1000 -- what it has cleared stays so
  local has_present = seen.start >= counter.at and not reset_at
  if has_present then
    restore_present(counter, seen, seen_present - found_present)
  end
  local tells_of_previous = seen.start >= counter.at or history.is_previous(counter, seen.start)
  local has_previous = tells_of_previous and not (reset_at and reset_at < counter.at)
  if has_previous then
    restore_previous(counter, seen, seen_previous - found_previous, found.stamp == 0)
  end
  require('doubts').resolve(check, counter, seen.stamp, has_present, has_previous)
end

return { put_back = put_back }
