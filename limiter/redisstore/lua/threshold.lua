-- Thresholds: percentages of a limit, each of which is announced to one request in a window. They are about the
-- counter that a check is `notifying` of, whose terms keep the last one announced.

local threshold = {}

-- Returns when something that starts now and lasts for the counter's window ends.
local function window_end(counter, now)
  return counter.finish or now + counter.size
end

-- Gives the request the highest threshold that has been reached, unless another request has had it.
function threshold.announce(check, now)
  local counter = check.notifying
  local terms = counter.terms
  local used, limit = counter.algorithm.usage(counter, now)
  local last = terms.threshold_expires > now and terms.last_threshold or 0
  local highest = last
  for i = 1, #counter.notify_at do
    local percent = counter.notify_at:byte(i)
    if percent > highest and used * 100 >= percent * limit then
      highest = percent
    end
  end
  if highest == last then
    return
  end

  check.threshold, check.threshold_before = highest, last
  check.changed = true
  terms.last_threshold = highest
  if terms.threshold_expires <= now then
    terms.threshold_expires = window_end(counter, now)
  end
end

-- Takes back a threshold whose reply was lost, so that the next request gets it.
function threshold.retract(check)
  local terms = check.notifying and check.notifying.terms
  if terms and terms.last_threshold == check.threshold then
    terms.last_threshold = check.threshold_before
  end
  check.threshold = 0
  check.changed = true
end

-- Follows a clock that has been set back.
function threshold.rewind(counter, now)
  counter.terms.threshold_expires = math.min(counter.terms.threshold_expires, window_end(counter, now))
end

return threshold
