-- Loads and saves the hash that holds all of one key. docs/how-it-works.md describes what is stored.
--
-- A check's fields are 'life', its node's dedup record, then each counter's state and terms, and maybe 'ban'.

local call, pack, unpack_from, unpack = redis.call, struct.pack, struct.unpack, unpack

local RECORD_SIZE = 25 -- without the three bytes about a threshold and a ban

local hash = {}

-- Reads a counter and brings it up to now.
local function load_counter(check, counter, state, terms, now)
  if state then
    local limit, burst
    counter.at, counter.count, counter.previous, limit, burst = unpack_from('>ddddd', state)
    if check.keeps_limits then
      counter.limit, counter.burst = limit, burst
    elseif counter.is_checked and (limit ~= counter.limit or burst ~= counter.burst) then
      check.changed = true
    end
  else
    counter.at, counter.count, counter.previous = 0, 0, 0
  end
  counter.finish, counter.terms = false, false
  if terms or counter.turns then
    require('terms').load(counter, terms, state)
  end

  local clock_set_back = counter.algorithm.advance(counter, now)
  if clock_set_back then
    check.changed = true
    if counter.terms then
      require('threshold').rewind(counter, now)
    end
  end
end

function hash.load(check, now)
  local stored = call('HMGET', check.key, unpack(check.fields))
  local life, record = stored[1], stored[2]

  check.changed, check.is_new = false, not life
  if life then
    check.expires_at, check.prune_at = unpack_from('>dd', life)
  else
    check.expires_at, check.prune_at = 0, 0
  end

  -- The record tells of this call only if it has this call's number.
  check.last_seq, check.outcome, check.charged_at = 0, 0, now
  check.threshold, check.ban_started, check.banned_until = 0, 0, 0
  if record then
    check.last_seq = unpack_from('>d', record)
  end
  if record and check.last_seq >= check.seq then
    check.outcome, check.charged_at = unpack_from('>Bd', record, 9)
    if #record > RECORD_SIZE then
      check.threshold, check.threshold_before, check.ban_started = unpack_from('BBB', record, RECORD_SIZE + 1)
    end
  end

  local counters = check.counters
  for i = 1, #counters do
    load_counter(check, counters[i], stored[2 * i + 1], stored[2 * i + 2], now)
  end
  if check.ban then
    require('ban').load(check, stored[#stored], now)
  end
end

local writes = { nil, nil, nil, nil } -- the fields and values of one HSET

function hash.save(check, now)
  local needed_until = now + check.record_life
  local record = pack('>dBdd', check.seq, check.outcome, check.charged_at, needed_until)
  if check.threshold + check.ban_started > 0 then
    record = record .. pack('BBB', check.threshold, check.threshold_before or 0, check.ban_started)
  end
  writes[1], writes[2] = check.fields[2], record
  local n = 2

  local counters = check.counters
  for i = 1, #counters do
    local counter = counters[i]
    writes[n + 1] = counter.field
    writes[n + 2] = pack('>ddddd', counter.at, counter.count, counter.previous, counter.limit, counter.burst)
    n = n + 2
    local counter_until = counter.algorithm.needed_until(counter, now)
    if counter.terms then
      counter_until = math.max(counter_until, counter.terms.threshold_expires)
    end
    if counter_until > needed_until then
      needed_until = counter_until
    end
  end
  if check.banned_until > now then
    writes[n + 1], writes[n + 2] = 'ban', pack('>d', check.banned_until)
    n = n + 2
    needed_until = math.max(needed_until, check.banned_until)
  end

  -- The key is given some more time than it needs, so that most calls leave its TTL alone.
  local renews, prunes = needed_until > check.expires_at, now >= check.prune_at
  local expires_at = renews and needed_until + check.record_life / 4 or check.expires_at
  if renews or prunes then
    writes[n + 1], writes[n + 2] = 'life', pack('>dd', expires_at, prunes and now + check.record_life or check.prune_at)
    n = n + 2
  end

  call('HSET', check.key, unpack(writes, 1, n))
  if renews then
    call('PEXPIRE', check.key, string.format('%d', expires_at - now))
  end
  for i = 1, #counters do
    if counters[i].terms then
      require('terms').save(check.key, counters[i], now)
    end
  end
  if prunes and not check.is_new then
    require('prune').records(check.key, now)
  end
end

return hash
