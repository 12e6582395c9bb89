-- Answers any message. wire.lua reads its checks and counters, hash.lua loads and saves them, and each counter's
-- algorithm does its sums. What few checks need is in modules that are loaded only for those.

local hash = require 'hash'
local wire = require 'wire'

local FREE, ADMITTED, PENALIZED = 0, 1, 2 -- as in counter.Outcome

-- Returns whether a check has room for its request, and sets the units that it would charge.
local function fits(check, now)
  local checked, cost = check.checked, check.cost
  local needs = (cost == 0 or check.partial) and 1 or cost
  local has_room, least = true, cost
  for i = 1, #checked do
    local counter = checked[i]
    local room = counter.algorithm.room(counter, now)
    if room < needs and not (counter.queues and room > 0) then -- any request takes one place in a queue
      has_room = false
    end
    if room < least then
      least = room
    end
  end
  check.units = (least < cost and check.partial) and math.max(least, math.min(cost, 1)) or cost
  return (has_room or check.free) and not (check.ban and #checked > 0)
end

-- Gives a check's request its outcome, and charges it.
local function conclude(check, allowed, now)
  local outcome = FREE
  if check.fits then
    outcome = allowed and ADMITTED or FREE
  elseif not check.ban then
    outcome = check.penalty and PENALIZED or FREE
    if check.ban_length then
      require('ban').start(check, now)
    end
  end
  check.outcome = outcome

  local checked, units = check.checked, outcome == FREE and 0 or check.units
  for i = 1, units > 0 and #checked or 0 do
    local counter = checked[i]
    counter.algorithm.charge(counter, now, units, now)
    check.changed = true
  end
  check.units = units
  if check.notifying then
    require('threshold').announce(check, now)
  end
end

-- Admits a request if all of its checks have room, and then charges them all.
local function take(checks, now)
  local allowed = true
  for i = 1, #checks do
    local check = checks[i]
    if check.has_unsynced then
      require('unsynced').add(check, now)
    end
    check.fits = fits(check, now)
    if not check.fits and not check.dry_run then
      allowed = false
    end
  end
  local changed = false
  for i = 1, #checks do
    local check = checks[i]
    conclude(check, allowed, now)
    changed = changed or check.changed
  end
  return allowed, changed
end

-- Doubts the charges to calendar periods of a call that has no dedup record, though it may have run before.
local function doubt(check)
  for _, counter in ipairs(check.counters) do
    if counter.ledger then
      require('doubts').raise(check, counter)
    end
  end
  return check.changed
end

-- Runs one message and returns its reply.
local function run(checks, intent, now)
  local repeated = false
  for i = 1, #checks do
    local check = checks[i]
    repeated = hash.load(check, now) >= check.seq or repeated
  end

  local allowed, changed
  if intent == 'flush' then
    allowed, changed = true, require('once').flush(checks[1], repeated, now)
  elseif intent ~= 'take' then
    allowed, changed = true, require('once').confirm(checks[1], intent == 'confirm admitted' and ADMITTED or FREE, now)
  elseif repeated then
    allowed, changed = require('once').recall(checks), false
  else
    allowed, changed = take(checks, now)
  end

  for i = 1, repeated and 0 or #checks do
    local check = checks[i]
    if check.resent or check.repeats then
      changed = doubt(check) or changed
    end
  end

  -- A flood of refusals writes nothing. Otherwise each check gets its dedup record, so that all know a repeat.
  for i = 1, changed and #checks or 0 do
    hash.save(checks[i], now)
  end
  return allowed
end

return function(text)
  return wire.read_settings(text, run)
end
