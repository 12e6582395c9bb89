-- Makes a call take effect once, however often and in whatever order it arrives. Each call has a sequence number, and
-- leaves a dedup record in its node's slot of the hash: see hash.save.

local FREE, ADMITTED = 0, 1 -- as in counter.Outcome

-- Gives a check the outcome that its record tells of. Returns when the request was charged.
local function read_record(check)
  local record = check.stored[2]
  local outcome, charged_at, _, pos = struct.unpack('>Bdd', record, 9)
  check.outcome = outcome
  check.units = check.outcome == FREE and 0 or check.cost
  if (#record - pos + 1) % 8 ~= 0 then -- these 11 bytes are optional, and so are the receipts after them, of 8 each
    local threshold, threshold_before, ban_started
    threshold, threshold_before, ban_started, check.units = struct.unpack('>BBBd', record, pos)
    check.threshold = threshold > 0 and { percent = threshold, before = threshold_before }
    check.started_ban = ban_started == 1
  end
  return charged_at
end

local function last_seq(check)
  local record = check.stored[2]
  return record and struct.unpack('>d', record) or 0
end

-- Returns the verdict that a request got when it first arrived.
local function recall(checks)
  local allowed = true
  for _, check in ipairs(checks) do
    check.outcome, check.units = FREE, 0
    if check.stored[2] and last_seq(check) >= check.seq then
      read_record(check)
      allowed = allowed and (check.outcome == ADMITTED or check.dry_run)
    end
  end
  return allowed
end

local function charge(check, at, units, now)
  for _, counter in ipairs(units ~= 0 and check.checked or {}) do
    counter.algorithm.charge(counter, at, units, now)
    check.changed = true
  end
end

-- A record may be from a snapshot, and older than a correction that has been made since: see doubts.lua.
local function doubt_correction(check, at, units)
  for _, counter in ipairs(check.checked) do
    if counter.ledger then
      require('doubts').add(check, counter, at, units)
    end
  end
end

-- Makes a call's effect final, whether or not it has arrived before. If it had a request, its node has decided that
-- by itself, with the given outcome. Returns whether there is anything to save.
local function confirm(check, outcome, now)
  local seen, charged_at = last_seq(check), math.min(check.stamp, now)
  check.outcome, check.units = FREE, 0
  if seen > check.seq then -- the node has finished with this call
    return false
  elseif seen == check.seq then
    local recorded_at = read_record(check)
    charged_at = check.outcome == FREE and charged_at or recorded_at
  else
    check.changed = true -- its record stops the request, should that still be on its way
    if check.has_unsynced then
      require('unsynced').add(check, now)
    end
  end

  if check.threshold then
    require('threshold').retract(check)
  end
  local units = outcome == ADMITTED and check.cost or 0
  if units ~= check.units then
    charge(check, charged_at, units - check.units, now)
    if seen == check.seq and check.resent then
      doubt_correction(check, charged_at, units - check.units)
    end
  end
  check.outcome, check.units = outcome, units
  check.charged_at = charged_at
  return check.changed
end

-- Takes in the usual flush, whose cost is what its node has counted in every window. Returns whether it was new.
local function flush(check, repeated, now)
  check.outcome, check.units = FREE, 0
  if repeated then
    return false
  end
  local charged = check.may_be_charged and require('receipts')(check, now)
  for i, counter in ipairs(check.counters) do
    counter.algorithm.charge(counter, check.stamp, charged and check.cost - charged[i].latest or check.cost, now)
  end
  return true
end

return { recall = recall, flush = flush, confirm = confirm }
