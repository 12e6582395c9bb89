-- Gaps between the writes to a calendar counter.
--
-- If Redis restarts from an old snapshot, the writes that it has lost fall into a gap: after the last one that it
-- kept, and before the first one since. So a node whose sighting has a stamp inside a gap has seen a lost write, and
-- the difference between its sighting and the counter in that gap is what was lost. restore.lua puts it back.
--
-- Redis cannot tell a restart from a pause, so a ledger keeps a few recent gaps, newest first. Each has: the stamp
-- after it, the stamp before it, and the counter's start, count, previous count and limit in between.

local SIZE, MOST = 6 * 8, 4
local LIFE = 3600e6 -- microseconds

-- Returns how likely it is that a gap is still needed. Nodes report within seconds, and a restart makes a long gap.
local function worth(gaps, pos, stamp)
  local after, before = struct.unpack('>dd', gaps, pos)
  return math.min(after - before, 2e6) / (stamp - after + 1e6)
end

-- Adds the gap before this call's write.
local function add(counter, ledger)
  local gaps = ledger.gaps
  while gaps ~= '' and struct.unpack('>d', gaps, #gaps - SIZE + 1) < ledger.stamp - LIFE do
    gaps = gaps:sub(1, -SIZE - 1)
  end
  if #gaps >= MOST * SIZE then
    local least, least_worth = 1, math.huge
    for pos = 1, #gaps, SIZE do
      local its_worth = worth(gaps, pos, ledger.stamp)
      if its_worth <= least_worth then
        least, least_worth = pos, its_worth
      end
    end
    gaps = gaps:sub(1, least - 1) .. gaps:sub(least + SIZE)
  end
  ledger.gaps =
    struct.pack('>dddddd', ledger.stamp, ledger.written, counter.at, counter.count, counter.previous, ledger.limit)
    .. gaps
end

-- Returns the position of the gap that a stamp falls in, or nil.
local function find(gaps, stamp)
  for pos = 1, #gaps, SIZE do
    local after, before = struct.unpack('>dd', gaps, pos)
    if before < stamp and stamp < after then
      return pos
    end
  end
end

-- Returns whether a gap has any of the stamps from first to last.
local function overlap(gaps, first, last)
  for pos = 1, #gaps, SIZE do
    local after, before = struct.unpack('>dd', gaps, pos)
    if before < last and first < after then
      return true
    end
  end
  return false
end

-- Returns the counter as it was in the gap at pos, and moves the start of that gap up to a sighting.
local function narrow(ledger, pos, seen)
  local gaps = ledger.gaps
  local after, stamp, start, count, previous, limit = struct.unpack('>dddddd', gaps, pos)
  ledger.gaps = gaps:sub(1, pos - 1)
    .. struct.pack('>dddddd', after, seen.stamp, seen.start, seen.count, seen.previous, seen.limit)
    .. gaps:sub(pos + SIZE)
  return { stamp = stamp, start = start, count = count, previous = previous, limit = limit }
end

return { add = add, find = find, overlap = overlap, narrow = narrow }
