-- Thresholds: percentages of an allowance, each of which one request in a window reports. They are about the counter
-- that a check is `notifying` of, whose terms keep the last one reported.
--
-- Clients that share a key may have different limits. The percentages are of the highest, the `base`, and only the
-- member that has it, its `owner`, can lower it.

local function one_window_from(counter, now)
  return counter.finish or now + counter.size
end

-- Changes the base. A rise arms again the thresholds that the count is then below.
local function rebase(terms, base, used)
  if base > terms.base then
    terms.last_threshold = math.min(terms.last_threshold, math.floor(used * 100 / base))
  end
  terms.base = base
end

-- Returns the highest percentage that is reached and has not been reported, or nil.
local function highest_reached(counter, used)
  local terms, highest = counter.terms, nil
  for i = 1, terms.base > 0 and #counter.notify_at or 0 do
    local percent = counter.notify_at:byte(i)
    if percent > (highest or terms.last_threshold) and used * 100 >= percent * terms.base then
      highest = percent
    end
  end
  return highest
end

-- Gives a request that has been charged its threshold, if it has reached one.
local function announce(check, now)
  local counter = check.notifying
  local terms = counter.terms
  local _, used, allowance = counter.algorithm.room(counter, now)
  if terms.threshold_expires <= now then
    terms.last_threshold, terms.base = 0, 0
    terms.threshold_expires = one_window_from(counter, now)
    check.changed = true
  end
  if allowance > terms.base or allowance < terms.base and check.member == terms.owner then
    rebase(terms, allowance, used - check.units)
    terms.owner = check.member
    check.changed = true
  end

  local percent = highest_reached(counter, used)
  if not percent then
    return
  end
  if terms.last_threshold == 0 then
    terms.threshold_expires = one_window_from(counter, now)
  end
  check.threshold = { percent = percent, before = terms.last_threshold }
  terms.last_threshold = percent
  check.changed = true
end

-- Takes back a threshold whose reply was lost, so that the next request gets it.
local function retract(check)
  local terms = check.notifying and check.notifying.terms
  if terms and terms.last_threshold == check.threshold.percent then
    terms.last_threshold = check.threshold.before
  end
  check.threshold = false
  check.changed = true
end

-- Follows a clock that has been set back.
local function rewind(counter, now)
  local terms = counter.terms
  if terms then
    terms.threshold_expires = math.min(terms.threshold_expires, one_window_from(counter, now))
  end
end

return { announce = announce, rebase = rebase, retract = retract, rewind = rewind }
