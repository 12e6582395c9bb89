-- The last time that an operator lifted or replaced a key's ban. No ban that began before then comes back.
--
-- A node sends what it has last seen of the ban and of the lift, as `check.seen_ban`, and gets whichever Redis has lost
-- put back. A lift has a time, `at`, and `expires` once the bans that it has ended would have.

local NONE = { at = 0, expires = 0 }
local SHORTEST_LIFE = 3600000 -- for a ban that Redis had lost when it was lifted, and whose end it does not know

local function read(check, now)
  local stored = redis.call('HMGET', check.key, 'lift')[1]
  if not stored then
    return NONE
  end
  local expires, at = struct.unpack('>dd', stored)
  return expires > now and { at = at, expires = expires } or NONE
end

local function set(check, at, expires)
  check.lift = { at = at, expires = expires, is_new = true }
  check.changed = true
end

-- Lifts the key's ban, whether or not Redis knows of one.
local function make(check, now)
  local last = read(check, now)
  set(check, math.max(now, last.at + 1), math.max(now + SHORTEST_LIFE, last.expires, check.ban and check.ban.ends or 0))
  check.ban = false
end

local function put_back(check, seen, now)
  if seen.lift_expires > now and seen.lift_at > check.lift.at then
    set(check, seen.lift_at, math.max(seen.lift_expires, check.lift.expires))
    if check.ban and check.ban.ends - check.ban.length <= seen.lift_at then
      check.ban = false
    end
  end

  local began = seen.ends - seen.length -- after now only if the clock has been set back
  local is_lifted = began <= check.lift.at and seen.lift_at < check.lift.at
  local is_covered = check.ban and (check.ban.ends >= seen.ends or began > now)
  if seen.ends > now and not is_lifted and not is_covered then
    require('ban').set(check, math.min(seen.ends, now + seen.length), seen.length)
  end
end

-- Gives a check that has a ban, or a sighting of one, its lift.
local function load(check, now)
  local seen = check.seen_ban
  check.restored_ban = false
  if seen and check.ban and check.ban.ends == seen.ends then -- so the requests of a banned client read no more
    check.lift = seen.lift_expires > now and { at = seen.lift_at, expires = seen.lift_expires } or NONE
    return
  end
  check.lift = read(check, now)
  if seen then
    put_back(check, seen, now)
    check.restored_ban = check.lift.is_new or check.ban and check.ban.is_new
  end
end

-- Returns until when the key must be kept.
local function save(check)
  local lift = check.lift
  if lift.is_new then
    redis.call('HSET', check.key, 'lift', struct.pack('>dd', lift.expires, lift.at))
    if not check.ban then
      redis.call('HDEL', check.key, 'ban')
    end
  end
  return lift.expires
end

return { load = load, make = make, save = save }
