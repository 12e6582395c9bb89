-- Keeps a key that has just been written for as long as it is needed, and no field for longer. The field 'life' says
-- when the key expires and when it is next pruned. Both have some slack, so that most calls need do nothing.
return function(key, life, needed_until, record_life, now)
  local expires_at, prune_at = 0, now + record_life
  if life then
    expires_at, prune_at = struct.unpack('>dd', life)
  end
  local changed = needed_until > expires_at
  if changed then
    expires_at = needed_until + record_life / 4
    redis.call('PEXPIRE', key, string.format('%d', expires_at - now))
  end
  if now >= prune_at and require('prune')(key, now) then
    prune_at, changed = now + record_life, true
  end
  if changed then
    redis.call('HSET', key, 'life', struct.pack('>dd', expires_at, prune_at))
  end
end
