-- Charges a late cost once, even if two nodes bring it; receipts.go is the other end.
--
-- Each such cost has a receipt. The usual call only leaves the receipts' IDs at the end of its dedup record, and never
-- gets here. A call that repeats a cost looks for its ID in all of the key's records. It also lists its IDs in the
-- field '@repeats', in case the first node's call is still on its way. That field starts as a dedup record does, so it
-- is pruned like one. Then it has each ID with its expiry.

local FIELD = '@repeats'
local RECORD_SIZE, ID_SIZE = 25, 8

local function all_records(key)
  local stored, records = redis.call('HGETALL', key), {}
  for i = 1, #stored, 2 do
    if stored[i]:sub(1, 1) == '@' then
      records[#records + 1] = stored[i + 1]
    end
  end
  return table.concat(records)
end

local function list_repeats(check, listed, now)
  local expires = now + check.record_life
  local parts = { struct.pack('>dBdd', 0, 0, now, expires) }
  for pos = RECORD_SIZE + 1, #listed, ID_SIZE + 8 do
    local id, its_expiry = struct.unpack('>c8d', listed, pos)
    if its_expiry >= now then
      parts[#parts + 1] = struct.pack('>c8d', id, its_expiry)
    end
  end
  for pos = 1, #check.receipts, ID_SIZE do
    parts[#parts + 1] = struct.pack('>c8d', check.receipts:sub(pos, pos + ID_SIZE - 1), expires)
  end
  redis.call('HSET', check.key, FIELD, table.concat(parts))
end

-- Returns, for each counter, the `earlier` and `latest` units of its delta that have been charged already.
return function(check, now)
  local listed = check.stored[check.repeats_place] or ''
  local known = check.repeats and all_records(check.key) or listed
  if check.repeats then
    list_repeats(check, listed, now)
  end

  local charged = {}
  for i = 1, #check.counters do
    charged[i] = { earlier = 0, latest = 0 }
  end
  local pos = 1
  while pos <= #check.shares do
    local id, index, earlier, latest
    id, index, earlier, latest, pos = struct.unpack('>c8Hdd', check.shares, pos)
    if known:find(id, 1, true) then
      local sum = charged[index + 1]
      sum.earlier, sum.latest = sum.earlier + earlier, sum.latest + latest
    elseif check.repeats and check.counters[index + 1].ledger then -- Redis may have lost the ID: see doubts.lua
      local ledger = check.counters[index + 1].ledger
      ledger.shares = ledger.shares or {}
      table.insert(ledger.shares, { earlier = earlier, latest = latest })
    end
  end
  return charged
end
