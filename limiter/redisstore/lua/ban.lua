-- A key's ban. While one runs, `check.ban` says when it `ends` and its whole `length`; otherwise that is false.

local function set(check, ends, length)
  check.ban = { ends = ends, length = length, is_new = true }
  check.changed = true
  return check.ban
end

-- Returns the stored ban, or false if it has ended.
local function load(check, stored, now)
  local ends = struct.unpack('>d', stored)
  local length = #stored > 8 and struct.unpack('>d', stored, 9) or ends - now -- release 0.2.0 stores none
  if ends <= now then
    return false
  elseif ends > now + length then -- the clock has been set back
    return set(check, now + length, length)
  end
  return { ends = ends, length = length }
end

-- Returns until when the key must be kept.
local function save(check)
  local ban = check.ban
  if ban.is_new then
    redis.call('HSET', check.key, 'ban', struct.pack('>dd', ban.ends, ban.length))
  end
  return ban.ends
end

local function start(check, now)
  set(check, now + check.ban_length, check.ban_length)
  check.started_ban = true
end

-- Takes over a ban that the node started while it could not reach Redis.
local function adopt(check, now)
  if not check.ban then
    set(check, check.own_ban, check.own_ban - now)
  end
end

-- Starts the ban if a late cost has used a counter up.
local function start_if_spent(check, now)
  for _, counter in ipairs(check.counters) do
    if counter.settled and check.ban_length and not check.ban and counter.algorithm.room(counter, now) <= 0 then
      start(check, now)
    end
  end
end

return { load = load, save = save, set = set, start = start, adopt = adopt, start_if_spent = start_if_spent }
