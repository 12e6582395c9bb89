-- Keeps a calendar counter from counting a call twice when Redis has lost the call's dedup record.
--
-- A call that is sent again and finds no record has either never run, or has run in a gap: see gaps.lua. Then a node's
-- sighting may include it, and nothing says whether it does. So the call is charged as usual, and each charge is a
-- doubt. Once a sighting from after the call's first sending has been put back, be that before or after, the charge is
-- withheld: taken out again, and reported as uncounted. A refund stays made, and is reported as well, since it may
-- have been made twice. So a count is never too high, and too low by no more than was reported.
--
-- Both fields start as a dedup record does, so they are pruned like one.
--
--   '@doubts:FIELD'     Its number is the latest stamp that has been put back. Then come the doubts, oldest first: the
--                       earliest stamp at which the call can have run, the stamp of its charge, its time and its units.
--   '@withheld:FIELD'   Its number is the stamp that it began at. Then come nodes, each with the units that its calls
--                       have withheld so far. Every answer tells a node its own, so a lost one loses no report.

local HEAD, HEAD_SIZE = '>dBdd', 25
local DOUBT, DOUBT_SIZE = '>dddd', 32

-- Returns the number and the rest of a field, or nothing if it is missing or has expired.
local function read(stored, now)
  if stored then
    local number, _, _, expires = struct.unpack(HEAD, stored)
    if expires >= now then
      return number, stored:sub(HEAD_SIZE + 1)
    end
  end
end

local function open(check, counter)
  local ledger = counter.ledger
  if not ledger.doubts then
    local restored_to, list = read(redis.call('HMGET', check.key, '@doubts:' .. counter.field)[1], ledger.now)
    ledger.doubts = { restored_to = restored_to or 0, list = list or '', withheld = 0 }
  end
  return ledger.doubts
end

local function withhold(counter, at, units)
  local doubts = counter.ledger.doubts
  counter.algorithm.charge(counter, at, -math.max(units, 0))
  doubts.withheld = doubts.withheld + math.abs(units)
end

-- Doubts a charge that has just been made.
local function add(check, counter, at, units)
  if units == 0 then
    return
  end
  local ledger, doubts = counter.ledger, open(check, counter)
  if doubts.restored_to >= math.max(ledger.since, 1) then
    withhold(counter, at, units)
  else
    doubts.list = doubts.list .. struct.pack(DOUBT, ledger.since, ledger.stamp, at, units)
  end
  check.changed = true
end

-- Doubts what a call without a record has just brought to a counter: all of it if the call is resent, or else the
-- late costs that receipts.lua has not found. Its first run may have charged its request, whatever the verdict is now.
local function raise(check, counter)
  local delta, resent = counter.delta, check.resent
  if delta then
    local earlier, latest = delta.earlier, delta.latest
    for _, share in ipairs(counter.ledger.shares or {}) do
      add(check, counter, delta.earlier_at, share.earlier)
      add(check, counter, delta.latest_at, share.latest)
      earlier, latest = earlier - share.earlier, latest - share.latest
    end
    if resent then
      add(check, counter, delta.earlier_at, earlier)
      add(check, counter, delta.latest_at, latest)
    end
  end
  if resent and not counter.unchecked then
    add(check, counter, check.charged_at or counter.ledger.now, check.cost)
  end
end

-- Withholds the charges that a sighting may include, which has just been put back into the given periods.
local function resolve(check, counter, seen_stamp, has_present, has_previous)
  local doubts, left = open(check, counter), {}
  for pos = 1, #doubts.list, DOUBT_SIZE do
    local since, stamp, at, units = struct.unpack(DOUBT, doubts.list, pos)
    local is_restored = at >= counter.at and has_present or at < counter.at and has_previous
    if is_restored and since <= seen_stamp and seen_stamp < stamp then
      withhold(counter, at, units)
    else
      left[#left + 1] = doubts.list:sub(pos, pos + DOUBT_SIZE - 1)
    end
  end
  doubts.list = table.concat(left)
  doubts.restored_to = math.max(doubts.restored_to, seen_stamp)
end

-- Returns the stamp that the field '@withheld' began at, the total of the call's node, the others' entries, and
-- that node's name.
local function read_withheld(check, counter)
  local began, entries = read(check.stored[counter.place + 3], counter.ledger.now)
  local own_node, own, others = check.fields[2]:match('^[^:]*'), 0, ''
  local pos = 1
  while entries and pos <= #entries do
    local node, units, after = struct.unpack('>sd', entries, pos)
    if node == own_node then
      own = units
    else
      others = others .. entries:sub(pos, after - 1)
    end
    pos = after
  end
  return began or counter.ledger.stamp, own, others, own_node
end

-- Returns a list from its first doubt that a gap can still bear on.
local function trim(list, gaps)
  for pos = 1, #list, DOUBT_SIZE do
    local since, stamp = struct.unpack(DOUBT, list, pos)
    if require('gaps').overlap(gaps, since, stamp) then
      return list:sub(pos)
    end
  end
  return ''
end

local function save(check, counter)
  local ledger, doubts = counter.ledger, counter.ledger.doubts
  local function write(field, number, rest)
    local value = struct.pack(HEAD, number, 0, ledger.now, ledger.now + check.record_life) .. rest
    redis.call('HSET', check.key, field .. counter.field, value)
    return value
  end
  write('@doubts:', doubts.restored_to, trim(doubts.list, ledger.gaps))
  if doubts.withheld > 0 then
    local began, own, others, node = read_withheld(check, counter)
    local entry = struct.pack('>sd', node, own + doubts.withheld)
    check.stored[counter.place + 3] = write('@withheld:', began, others .. entry)
  end
end

return { add = add, raise = raise, resolve = resolve, save = save, read_withheld = read_withheld }
