-- What Go sends and gets back; wire.go is the other end. All is packed, which costs Redis far less than decimal
-- numbers do.
--
-- A message's settings are what its limits say, and its input is what differs between requests. Messages with the
-- same settings take turns in the same tables, so input and stored state overwrite all that the last one left.

local pack, unpack_from = struct.pack, struct.unpack
local KEYS, ARGV = KEYS, ARGV

local CALENDAR, LOG = 2, 3 -- as in limiter.Algorithm

local wire = {}

-- Reads one window of a check, and returns its counter and the position after it.
local function read_counter(check, text, pos)
  local field, terms_field, kind, size, limit, burst, checked, has_delta, has_terms, after =
    unpack_from('>ssBdddBBB', text, pos)
  local counter = {
    algorithm = kind <= CALENDAR and require 'window' or kind == LOG and require 'log' or require 'bucket',
    kind = kind, size = size, limit = limit, burst = burst,
    field = field, delta = has_delta == 1 and {}, is_checked = checked == 1,
    -- As stored. Package counter says what these mean to each algorithm.
    at = 0, finish = 0, count = 0, previous = 0, terms = false,
  }
  if has_terms == 1 then
    counter.notify_at, counter.calendar, counter.turns, after = unpack_from('>ssBc0', text, after)
    check.notifying = counter.notify_at ~= '' and counter or check.notifying
  end
  if checked == 1 then
    check.checked[#check.checked + 1] = counter
  end
  if kind == LOG then
    check.logs = check.logs or {}
    check.logs[#check.logs + 1] = counter
  end
  check.has_deltas = check.has_deltas or has_delta == 1
  local fields = check.fields
  fields[#fields + 1] = field
  fields[#fields + 1] = terms_field
  return counter, after
end

-- Reads the settings of one key, and returns its check and the position after it.
local function read_check(text, pos)
  local record_life, ban, penalty, dry_run, keeps_limits, counter_count, after = unpack_from('>ddBBBB', text, pos)
  local check = {
    counters = { nil }, checked = { nil }, fields = { 'life', '', nil, nil },
    record_life = record_life, ban = ban > 0 and ban, penalty = penalty == 1, dry_run = dry_run == 1,
    keeps_limits = keeps_limits == 1, has_deltas = false,
    -- From the input:
    key = '', seq = 0, cost = 0, admitted_at = 0, own_ban = 0,
    -- From the hash:
    last_seq = 0, outcome = 0, charged_at = 0, threshold = 0, ban_started = 0, banned_until = 0,
    expires_at = 0, prune_at = 0, is_new = false, changed = false, fits = false,
  }
  for i = 1, counter_count do
    check.counters[i], after = read_counter(check, text, after)
  end
  if check.ban then
    check.fields[#check.fields + 1] = 'ban'
  end
  return check, after
end

local function read_settings(text, redis_micros)
  local intent, micros, key_count, check_count, pos = unpack_from('>BdHB', text)
  micros = micros > 0 and micros or redis_micros
  local checks = { nil }
  for i = 1, check_count do
    checks[i], pos = read_check(text, pos)
  end
  return {
    intent = intent, micros = micros, now = (micros - micros % 1000) / 1000, key_count = key_count, checks = checks,
  }
end

-- Gives each check its keys and its node's call. Returns the position after those in the input.
function wire.read_input(checks, next_key, input)
  local pos = 1
  for i = 1, #checks do
    local check = checks[i]
    check.fields[2], check.seq, check.cost, check.admitted_at, check.own_ban, pos = unpack_from('>sdddd', input, pos)
    check.key = KEYS[next_key]
    next_key = next_key + 1
    if check.logs then
      for _, counter in ipairs(check.logs) do
        counter.list = KEYS[next_key]
        next_key = next_key + 1
      end
    end
    if check.has_deltas then
      for _, counter in ipairs(check.counters) do
        local delta = counter.delta
        if delta then
          delta.earlier_at, delta.earlier, delta.latest_at, delta.latest, pos = unpack_from('>dddd', input, pos)
        end
      end
    end
  end
  return pos
end

-- Returns the verdict, and each check's outcome and counters.
function wire.reply(settings, allowed)
  local checks, reply = settings.checks, pack('>Bd', allowed and 1 or 0, settings.micros)
  for i = 1, #checks do
    local check = checks[i]
    local counters = check.counters
    local part = pack('>BBBBd',
      check.outcome, check.is_new and 1 or 0, check.threshold, check.ban_started, check.banned_until)
    for j = 1, #counters do
      local counter = counters[j]
      if counter.list then
        counter.algorithm.summarize(counter, check.cost)
      end
      part = part .. pack('>dddB', counter.at, counter.count, counter.previous, counter.terms and 1 or 0)
      if counter.terms then
        part = part .. require('terms').report(counter)
      end
    end
    reply = reply .. part
  end
  return reply
end

-- Calls run(settings, first_key, input) for each message, and returns the replies. A message that fails, as on
-- another program's key, gets a minus sign and the error, and the others go on.
function wire.run_each(run)
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local known, replies, first_key = {}, {}, 1
  for i = 1, #ARGV / 2 do
    local text = ARGV[2 * i - 1]
    local settings = known[text] or read_settings(text, micros)
    known[text] = settings
    local ok, reply = pcall(run, settings, first_key, ARGV[2 * i])
    replies[i] = ok and reply or '-' .. (type(reply) == 'table' and reply.err or reply)
    first_key = first_key + settings.key_count
  end
  return replies
end

return wire
