-- The closed periods of a calendar counter. One in which nothing was used or granted has no record.
--
-- The record of the period just before the present is in the ledger, since late costs still change it. A record's start
-- is 0 if nothing is known of the periods before it.
--
-- Older records never change. They are in the field '#FIELD', newest first, as a run of MessagePack values, which take
-- a quarter of the room. Their times are in seconds, and a name is false if it is that of the record before.

local FORMAT = '>dddddddBc0'
local VALUES = 8 -- in a record
local OLDER = 12 -- with the previous period, limiter.MaxHistory

local function encode(period)
  return struct.pack(FORMAT, period.start, period.finish, period.used,
    period.limit, period.covered, period.grant, period.kept, #period.name, period.name)
end

local function decode(record)
  local period = {}
  period.start, period.finish, period.used, period.limit, period.covered, period.grant, period.kept, period.name =
    struct.unpack(FORMAT, record)
  return period
end

-- Returns what a period leaves of its kept grants, which it spends after its own limit and grants.
local function kept_left(period)
  local beyond = period.used - math.max(period.limit, period.covered) - period.grant
  return period.kept - math.min(math.max(beyond, 0), period.kept)
end

local function present(counter)
  return {
    start = counter.at, finish = counter.finish, used = counter.count, name = counter.ledger.name,
    limit = counter.ledger.limit, covered = counter.covered, grant = counter.terms.grant, kept = counter.kept,
  }
end

-- Returns whether a period with this start is the one before the counter's. None lasts over one and a half sizes.
local function is_previous(counter, start)
  return counter.at - start <= counter.size * 8 / 5
end

-- Enters the counter's previous count in that period's record, after edit, if given, has changed the record. That
-- period spends kept grants before the present one does.
local function amend_previous(counter, edit)
  local ledger = counter.ledger
  local period = ledger.previous ~= '' and decode(ledger.previous) or {
    start = require('calendar').bounds(counter, counter.at - 1), finish = counter.at, used = 0, name = ledger.name,
    limit = ledger.limit, covered = 0, grant = 0, kept = counter.kept,
  }
  local left = kept_left(period)
  period.used = counter.previous
  if edit then
    edit(period)
  end
  counter.kept = math.max(counter.kept + kept_left(period) - left, 0)
  ledger.previous = encode(period)
end

-- Moves the ledger's previous period to those that wait to be saved with the older ones.
local function retire_previous(ledger)
  if ledger.previous ~= '' then
    ledger.closed = ledger.previous .. (ledger.closed or '')
    ledger.previous = ''
  end
end

-- Closes the counter's period, which is about to give way to the one from start.
local function close(counter, start)
  local ledger = counter.ledger
  if counter.at > 0 and (ledger.previous ~= '' or counter.previous > 0) then
    amend_previous(counter) -- release 0.2.0 charges late costs without it
  end
  retire_previous(ledger)
  local period = present(counter)
  if period.used + period.grant > 0 then
    ledger.previous = encode(period)
  end
  if start - counter.finish >= counter.size / 2 then -- a whole period has passed unused
    retire_previous(ledger)
  end
  counter.kept, counter.covered = kept_left(period), 0
end

-- Closes the period that the ledger was last written in, which began at start, for a counter that release 0.2.0 has
-- turned since. start is 0 if there was no ledger. ResumeLedger in package counter does the same.
local function catch_up(counter, start)
  local period = present(counter)
  period.start, period.finish = start, counter.at
  period.used, period.grant = counter.previous, counter.terms.previous_grant
  if not is_previous(counter, start) then
    period.start, period.covered = 0, 0
  end
  retire_previous(counter.ledger)
  counter.ledger.previous = encode(period)
  counter.kept, counter.covered = kept_left(period), 0
end

-- Adds the periods that have been retired to the older ones.
local function save(key, counter)
  local field, closed = '#' .. counter.field, counter.ledger.closed
  local values, pos = {}, 1
  while pos <= #closed do
    local record = { struct.unpack(FORMAT, closed, pos) }
    pos = table.remove(record)
    record[1], record[2] = record[1] / 1000, record[2] / 1000
    for _, value in ipairs(record) do
      values[#values + 1] = value
    end
  end
  local stored = redis.call('HMGET', key, field)[1]
  for _, value in ipairs(stored and { cmsgpack.unpack(stored) } or {}) do
    values[#values + 1] = value
  end

  local count, name = math.min(#values, OLDER * VALUES), nil
  for i = VALUES, count, VALUES do
    if values[i] == name then
      values[i] = false
    elseif values[i] then
      name = values[i]
    end
  end
  redis.call('HSET', key, field, cmsgpack.pack(unpack(values, 1, count)))
end

-- Returns how much of the present period's grants is unspent: of its own, and of the kept ones.
local function unspent(counter)
  local grant = counter.terms.grant
  local beyond = counter.count - math.max(counter.limit, counter.covered or 0)
  return grant - math.min(math.max(beyond, 0), grant), counter.ledger and kept_left(present(counter)) or 0
end

return {
  is_previous = is_previous, amend_previous = amend_previous, close = close, catch_up = catch_up, save = save,
  unspent = unspent,
}
