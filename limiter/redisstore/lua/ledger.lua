-- A calendar counter's ledger, in the field '$FIELD'; ledger.go is the other end. It holds, in this order:
--
--   start, covered, kept   of the present period; counter.Allowance says what the last two mean
--   written                the stamp of the last write: its time in microseconds, and later than the one before
--   cleared, revised       the stamps of the last reset, and of the last change to the key's journal
--   name                   the client's
--   previous               the record of the period before, or nothing; see history.lua
--   gaps                   see gaps.lua

local FORMAT = '>ddddddBc0Bc0'
local SHORTEST_GAP = 50000 -- microseconds; no restart or failover is quicker

-- Reads the ledger of a counter that has yet to advance.
local function open(check, counter, stored_limit, now)
  local stored = check.stored[counter.place + 2]
  local ledger = {
    limit = stored_limit or counter.limit, written = 0, cleared = 0, revised = 0, name = '', previous = '', gaps = '',
    stamp = 0, restored = 0, now = now, since = 0,
  }
  local start = 0
  counter.ledger, counter.covered, counter.kept = ledger, 0, 0
  if stored then
    local pos
    start, counter.covered, counter.kept, ledger.written, ledger.cleared, ledger.revised, ledger.name, ledger.previous,
      pos = struct.unpack(FORMAT, stored)
    ledger.gaps = stored:sub(pos)
  end
  ledger.stamp = math.max(now * 1000, ledger.written + 1) -- of this call's write, if it makes one
  if start < counter.at then
    require('history').catch_up(counter, start)
  end
end

-- Applies the call's limit. What a higher one has served stays covered.
local function apply_limit(counter, ledger)
  if counter.defaults then
    counter.limit = ledger.limit
  elseif counter.limit < ledger.limit and counter.limit < counter.count then
    counter.covered = math.max(counter.covered, math.min(counter.count, ledger.limit))
  end
end

-- Takes in the call's input, once the counter has advanced: the client's name, the earliest stamp at which the
-- call can have run, and the node's sighting.
local function resume(check, counter)
  local ledger = counter.ledger
  local name, since, seen_stamp, pos = struct.unpack('>Bc0dd', counter.ledger_input)
  ledger.since = since
  if seen_stamp >= ledger.stamp then -- Redis has lost writes, and its clock is behind them
    ledger.stamp = seen_stamp + 1
  end
  if seen_stamp > ledger.written or ledger.stamp - ledger.written >= SHORTEST_GAP then
    require('gaps').add(counter, ledger)
  end
  if seen_stamp > 0 and seen_stamp ~= ledger.written and seen_stamp < struct.unpack('>d', ledger.gaps) then
    local pos_of_gap = require('gaps').find(ledger.gaps, seen_stamp)
    if pos_of_gap then
      require('restore').put_back(check, counter, pos_of_gap, seen_stamp, pos)
      check.changed = true
    end
  end

  apply_limit(counter, ledger)
  if name ~= '' and name ~= ledger.name and (ledger.name == '' or not counter.defaults) then
    ledger.name = name
    check.changed = check.changed or not counter.defaults
  end
end

-- Returns 0, since period.lua says until when the key must be kept.
local function save(check, counter)
  local ledger = counter.ledger
  if ledger.closed then
    require('history').save(check.key, counter)
  end
  if ledger.doubts then
    require('doubts').save(check, counter)
  end
  ledger.written = ledger.stamp
  local head = struct.pack(FORMAT, counter.at, counter.covered, counter.kept,
    ledger.written, ledger.cleared, ledger.revised, #ledger.name, ledger.name, #ledger.previous, ledger.previous)
  redis.call('HSET', check.key, '$' .. counter.field, head .. ledger.gaps)
  return 0
end

-- Returns the rest of a counter.Sighting, how many units were put back, and a fleet.Withheld.
local function report(check, counter)
  local ledger = counter.ledger
  local limit, covered, kept, _ = -1, 0, 0, nil
  if ledger.previous ~= '' then
    limit, covered, _, kept = struct.unpack('>dddd', ledger.previous, 3 * 8 + 1)
  end
  local began, withheld = 0, 0
  if check.stored[counter.place + 3] then
    began, withheld = require('doubts').read_withheld(check, counter)
  end
  return struct.pack('>ddddddddd',
    ledger.written, ledger.revised, counter.limit, limit, covered, kept, ledger.restored, began, withheld)
end

return { open = open, resume = resume, save = save, report = report }
