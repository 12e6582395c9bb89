-- Keeps a key for as long as it is needed, and no field for longer. Its field 'life' says when the key expires and
-- when it is next pruned, so that most calls need do neither.

-- Deletes the dedup records and the ban that have expired.
local function prune(key, now)
  local stored = redis.call('HGETALL', key)
  for i = 1, #stored, 2 do
    local field, value = stored[i], stored[i + 1]
    local expires = field:sub(1, 1) == '@' and struct.unpack('>d', value, 18)
      or field == 'ban' and struct.unpack('>d', value)
    if expires and expires < now then
      redis.call('HDEL', key, field)
    end
  end
end

local function renew(check, needed_until, expires_at, prune_at, now)
  local key, record_life = check.key, check.record_life
  if needed_until > expires_at then
    expires_at = needed_until + record_life / 4
    redis.call('PEXPIRE', key, string.format('%d', expires_at - now))
  end
  if now >= prune_at then
    if prune_at > 0 then
      prune(key, now)
    end
    prune_at = now + record_life
  end
  redis.call('HSET', key, 'life', struct.pack('>dd', expires_at, prune_at))
end

return { renew = renew }
