-- The settings and the input that a plain request does without. fleet.Call and fleet.Counter say what each means.

local options = {}

local function read_counter(check, counter, text, pos)
  local checked, applies, has_delta, settled, is_log, notify_at, calendar, turns, after =
    struct.unpack('>BBBBBssBc0', text, pos)
  if checked == 1 then
    check.checked[#check.checked + 1] = counter
  else
    counter.unchecked = true
  end
  if applies == 0 then
    counter.defaults = { limit = counter.limit, burst = counter.burst }
  end
  if has_delta == 1 then
    counter.delta = { earlier_at = 0, earlier = 0, latest_at = 0, latest = 0 }
    check.has_unsynced = true
  end
  if settled == 1 then
    counter.settled = true
  end
  if is_log == 1 then
    counter.list, check.has_logs = '', true
  end
  if notify_at ~= '' then
    counter.notify_at, check.notifying = notify_at, counter
  end
  if calendar ~= '' then
    counter.calendar, counter.turns = calendar, turns
  end
  return after
end

-- Returns the position after a check's options.
function options.read_settings(check, text, pos)
  local ban_length, dry_run, partial, free, ban_if_spent, has_own_ban, has_seen_ban, after =
    struct.unpack('>dBBBBBB', text, pos)
  check.options, check.checked = options, {}
  check.ban_length = ban_length > 0 and ban_length
  check.dry_run = dry_run == 1
  check.partial = partial == 1
  check.free = free == 1
  check.ban_if_spent = ban_if_spent == 1
  if has_seen_ban == 1 then
    check.seen_ban = {}
  end
  check.has_unsynced = ban_if_spent + has_own_ban > 0
  for _, counter in ipairs(check.counters) do
    after = read_counter(check, counter, text, after)
  end
  return after
end

-- Returns the index of the key, and the position in the input, that follow a check's.
function options.read_input(check, next_key, input, pos)
  check.own_ban, check.member, pos = struct.unpack('>dI4', input, pos)
  local seen = check.seen_ban
  if seen then
    seen.ends, seen.length, seen.lift_at, seen.lift_expires, pos = struct.unpack('>dddd', input, pos)
  end
  check.threshold, check.started_ban, check.charged_at = false, false, false
  local counters = check.counters
  for i = 1, #counters do
    local counter = counters[i]
    local delta = counter.delta
    if delta then
      delta.earlier_at, delta.earlier, delta.latest_at, delta.latest, pos = struct.unpack('>dddd', input, pos)
    end
    if counter.list then
      counter.list = KEYS[next_key]
      next_key = next_key + 1
    elseif counter.algorithm.ledger then
      counter.ledger_input, pos = struct.unpack('>Hc0', input, pos)
    end
  end
  return next_key, pos
end

return options
