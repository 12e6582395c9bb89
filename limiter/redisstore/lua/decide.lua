-- Decides requests and takes in flushes, many in one run. It mirrors package counter, in integers below 2^53.
-- Times are Unix milliseconds.
--
-- A message is one request or one flush. It has two ARGV, its settings and its input, and a key for each of its
-- checks and logs. The reply has a string for each message. wire.lua describes them.

local hash = require 'hash'
local wire = require 'wire'

local TAKE, CONFIRM_ADMITTED = 0, 1 -- what a message asks for; otherwise it confirms a request that was refused
local FREE, ADMITTED, PENALIZED = 0, 1, 2 -- what a request was charged as

-- Begins on a call that is seen for the first time: adds what its node has counted or banned by itself.
local function begin(check, now)
  check.outcome = FREE
  if check.has_deltas then
    for _, counter in ipairs(check.counters) do
      local delta = counter.delta
      if delta then
        counter.algorithm.charge(counter, delta.earlier_at, delta.earlier, now)
        counter.algorithm.charge(counter, delta.latest_at, delta.latest, now)
      end
    end
    check.changed = true
  end
  if check.ban then
    require('ban').adopt(check, now)
  end
end

-- Returns whether a check has room for its request.
local function fits(check, now)
  local checked = check.checked
  for i = 1, #checked do
    local counter = checked[i]
    if not counter.algorithm.fits(counter, check.cost, now) then
      return false
    end
  end
  return check.banned_until <= now or #checked == 0
end

-- Charges a check's request as made at the given time, or refunds it if the amount is negative.
local function charge(check, at, amount, now)
  local checked = check.checked
  for i = 1, amount == 0 and 0 or #checked do
    local counter = checked[i]
    counter.algorithm.charge(counter, at, amount, now)
    check.changed = true
  end
  check.charged_at = at
end

-- Admits a request if all of its checks have room, and then charges them all.
local function take(checks, now)
  local allowed = true
  for i = 1, #checks do
    local check = checks[i]
    begin(check, now)
    check.fits = fits(check, now)
    allowed = allowed and (check.fits or check.dry_run)
  end

  for i = 1, #checks do
    local check = checks[i]
    if check.fits and allowed then
      check.outcome = ADMITTED
    elseif not check.fits and check.banned_until <= now then
      check.outcome = check.penalty and PENALIZED or FREE
      if check.ban then
        require('ban').start(check, now)
      end
    end
    if check.outcome ~= FREE then
      charge(check, now, check.cost, now)
    end
    if check.notifying then
      require('threshold').announce(check, now)
    end
  end
  return allowed
end

-- Returns the verdict that a request got when it first arrived. It must change nothing now.
local function recall(checks)
  local allowed = true
  for _, check in ipairs(checks) do
    check.changed = false
    if check.last_seq >= check.seq and check.outcome ~= ADMITTED and not check.dry_run then
      allowed = false
    end
  end
  return allowed
end

-- Makes a call's effect final, whether or not it has arrived before. Its node has decided the request by
-- itself, if there was one, so what was charged for it is put right.
local function confirm(check, outcome, now)
  if check.last_seq > check.seq then -- the node has finished with this call
    check.changed = false
    return
  end
  if check.last_seq < check.seq then
    begin(check, now)
    check.changed = true -- the record stops the request, should that still be on its way
  end
  if check.threshold > 0 then
    require('threshold').retract(check)
  end
  if outcome == FREE and check.outcome ~= FREE then
    charge(check, check.charged_at, -check.cost, now)
  elseif outcome ~= FREE and check.outcome == FREE then
    charge(check, math.min(check.admitted_at, now), check.cost, now)
  end
  check.outcome = outcome
end

-- Runs one message and returns its reply.
local function run(settings, first_key, input)
  local checks, now = settings.checks, settings.now
  wire.read_input(checks, first_key, input)
  local repeated = false
  for i = 1, #checks do
    local check = checks[i]
    hash.load(check, now)
    repeated = repeated or check.last_seq >= check.seq
  end

  local allowed = true
  if settings.intent ~= TAKE then
    confirm(checks[1], settings.intent == CONFIRM_ADMITTED and ADMITTED or FREE, now)
  elseif repeated then
    allowed = recall(checks)
  else
    allowed = take(checks, now)
  end

  -- A flood of refusals writes nothing. Otherwise each check gets its record, so that all know a repeat.
  local changed = false
  for i = 1, #checks do
    changed = changed or checks[i].changed
  end
  for i = 1, changed and #checks or 0 do
    hash.save(checks[i], now)
  end
  return wire.reply(settings, allowed)
end

return wire.run_each(run)
