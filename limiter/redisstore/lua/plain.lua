-- Answers a plain message, with the result of general.lua at two thirds of its cost. If the key turns out to have more
-- than counts, or the message has been here before, it is left to that.

local FREE, ADMITTED, PENALIZED = 0, 1, 2 -- as in counter.Outcome

-- The fields and values that a message writes: its dedup record, and then each window's state.
local writes = { nil, nil, nil, nil }

-- Adds units that were used at the given time to each window, and puts the new states in `writes`. Returns whether all
-- are then within their limits, and until when the counts are needed. Returns nothing if a window is not plain.
local function count(windows, stored, units, used_at, now)
  local within, needed_until = true, now
  for i = 1, #windows do
    local window, state, terms = windows[i], stored[2 * i + 2], stored[2 * i + 3]
    local size, limit = window.size, window.limit
    local start, current, previous = now - now % size, 0, 0
    if state then
      local at, counted, counted_before, its_limit, overage = struct.unpack('>ddddd', state)
      if terms or at > start or its_limit ~= limit or overage ~= 0 or counted + counted_before > 2 ^ 50 then
        return
      elseif at == start then
        current, previous = counted, counted_before
      elseif at == start - size then
        previous = counted
      end
    end

    if used_at >= start then
      current = current + units
    elseif used_at >= start - size then
      previous = previous + units
    end
    writes[2 * i + 1], writes[2 * i + 2] = window.field, struct.pack('>ddddd', start, current, previous, limit, 0)

    local used, ends = current, start + size
    if window.slides then
      used = previous > 0 and used + require('fade')(previous, ends - now, size) or used
      ends = ends + size
    end
    within = within and used <= limit
    needed_until = ends > needed_until and ends or needed_until
  end
  return within, needed_until
end

local function answer(settings, first_key, input, micros)
  local key, fields, windows, is_request = KEYS[first_key], settings.fields, settings.windows, settings.is_request
  local now = (micros - micros % 1000) / 1000
  local record_field, seq, units, used_at, pos = struct.unpack('>sddd', input)
  local has_receipts = pos <= #input
  fields[2] = record_field
  local stored = redis.call('HMGET', key, unpack(fields))
  local life, record, ban = stored[1], stored[2], stored[3]

  local within, needed_until = count(windows, stored, units, is_request and now or used_at, now)
  local has_repeats = has_receipts and stored[#fields]
  if within == nil or ban or has_repeats or record and struct.unpack('>d', record) >= seq then
    settings.general = settings.general or require('general')(settings.text)
    return settings.general:answer(first_key, input, micros)
  end

  local outcome = is_request and (within and ADMITTED or settings.penalty and PENALIZED) or FREE
  if is_request and outcome == FREE then
    count(windows, stored, 0, now, now) -- the reply has the counts as they are, and nothing is written
  else
    local record_life = settings.record_life
    local record_until = now + record_life
    writes[1], writes[2] = record_field, struct.pack('>dBdd', seq, outcome, now, record_until)
    if has_receipts then
      writes[2] = writes[2] .. struct.unpack('>I4c0', input, pos)
    end
    redis.call('HSET', key, unpack(writes, 1, 2 * #windows + 2))
    require('life')(key, life, needed_until > record_until and needed_until or record_until, record_life, now)
  end

  local allowed, charged = within or not is_request, outcome == FREE and 0 or units
  local reply = struct.pack('>BdBdB', allowed and 1 or 0, micros, outcome, charged, life and 0 or 1)
  for i = 1, #windows do
    reply = reply .. writes[2 * i + 2]
  end
  return reply
end

-- Reads the settings as wire.lua does.
return function(text)
  local intent, clock, record_life, penalty, receipts, window_count, pos = struct.unpack('>xsdxxxdBxBB', text)
  local windows, fields = { nil }, { 'life', '', 'ban', nil, nil } -- the second is the dedup record's
  for i = 1, window_count do
    local algorithm, field, terms_field, size, limit, _
    algorithm, field, terms_field, size, limit, _, pos = struct.unpack('>sssddd', text, pos)
    windows[i] = { field = field, size = size, limit = limit, slides = algorithm == 'sliding' }
    fields[2 * i + 2], fields[2 * i + 3] = field, terms_field
  end
  if receipts > 0 then
    fields[#fields + 1] = '@repeats'
  end
  return {
    answer = answer, key_count = 1, clock = clock, text = text,
    is_request = intent == 'take', record_life = record_life, penalty = penalty == 1,
    windows = windows, fields = fields,
  }
end
