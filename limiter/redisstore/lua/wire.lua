-- Reads a message into checks and counters, and writes its reply; wire.go and reply.go are the other end.
--
-- Messages with the same settings take turns in the same tables, so the input and hash.load overwrite all that the
-- last one left.

-- Reads one window of a check. Returns its counter, and the position after it.
local function read_counter(fields, text, pos)
  local algorithm, field, terms_field, size, limit, burst, after = struct.unpack('>sssddd', text, pos)
  local place = #fields + 1
  fields[place], fields[place + 1] = field, terms_field
  local counter = {
    algorithm = (algorithm == 'sliding' or algorithm == 'fixed') and require 'window'
      or algorithm == 'calendar' and require 'period'
      or algorithm == 'sliding_log' and require 'log'
      or require 'bucket',
    slides = algorithm == 'sliding', queues = algorithm == 'leaky_bucket',
    size = size, limit = limit, burst = burst, -- a window has its overage in place of a burst
    field = field, place = place, -- among the check's fields
    terms = false,
  }
  if algorithm == 'calendar' then
    fields[place + 2], fields[place + 3] = '$' .. field, '@withheld:' .. field
  end
  return counter, after
end

-- Reads the settings of one key. Returns its check, and the position after them.
local function read_check(text, pos)
  local record_life, penalty, has_options, receipts, counter_count, after = struct.unpack('>dBBBB', text, pos)
  local counters, fields = { nil }, { 'life', '', 'ban', nil, nil } -- the second is the dedup record's
  for i = 1, counter_count do
    counters[i], after = read_counter(fields, text, after)
  end
  local check = {
    counters = counters, checked = counters, fields = fields, record_life = record_life, penalty = penalty == 1,
    key = '', seq = 0, cost = 0, changed = false,
  }
  if receipts > 0 then
    check.repeats, check.repeats_place = receipts == 2, #fields + 1
    fields[check.repeats_place] = '@repeats'
  end
  if has_options == 1 then
    after = require('options').read_settings(check, text, after)
  end
  return check, after
end

-- Reads a message's input, runs it, and returns its reply.
local function answer(settings, next_key, input, micros)
  local checks, pos = settings.checks, 1
  for i = 1, #checks do
    local check = checks[i]
    check.fields[2], check.seq, check.cost, check.stamp, pos = struct.unpack('>sddd', input, pos)
    check.key = KEYS[next_key]
    next_key = next_key + 1
    if check.options then
      next_key, pos = check.options.read_input(check, next_key, input, pos)
    end
    if check.repeats_place then
      check.receipts, check.shares, pos = struct.unpack('>I4c0I4c0', input, pos)
    end
  end

  local allowed, results = settings.run(checks, settings.intent, (micros - micros % 1000) / 1000, input, pos)

  local reply = ''
  for i = 1, #checks do
    local check = checks[i]
    local counters, states = check.counters, ''
    local has_details = check.ban or check.lift or check.threshold or check.has_logs
    for j = 1, #counters do
      local counter = counters[j]
      states = states .. (counter.saved or struct.pack('>ddddd', counter.at, counter.count, counter.previous, 0, 0))
      has_details = has_details or counter.terms
    end
    reply = reply .. struct.pack('>BdBdB', allowed and 1 or 0, micros, check.outcome, check.units,
      (check.stored[1] and 0 or 1) + (has_details and 2 or 0))
      .. states .. (has_details and require('details').report(check) or '')
  end
  return results and reply .. results or reply
end

-- Returns settings for batch.lua. Their messages are answered by run(checks, intent, now, input, pos), where pos is
-- that of whatever the input has besides. It returns the verdict, and maybe a string to end the reply with.
local function read_settings(text, run)
  local intent, clock, key_count, check_count, pos = struct.unpack('>xsdHB', text)
  local checks = { nil }
  for i = 1, check_count do
    checks[i], pos = read_check(text, pos)
  end
  if intent == 'flush' then -- which leaves the stored limits alone
    for _, counter in ipairs(checks[1].counters) do
      counter.defaults = { limit = counter.limit, burst = counter.burst }
    end
  end
  for _, check in ipairs(checks) do
    check.resent = pos <= #text -- a mark ends the settings of a message that may have run before
  end
  return { answer = answer, key_count = key_count, clock = clock, intent = intent, checks = checks, run = run }
end

return { read_settings = read_settings }
