-- Keeps a key that has just been written for as long as it is needed, and no field for longer. The field 'life' says
-- when the key expires and when it is next pruned. Both have some slack, so that most calls need do nothing.
return function(key, life, needed_until, record_life, now)
  local expires_at, prune_at = 0, 0
  if life then
    expires_at, prune_at = struct.unpack('>dd', life)
  end
  if needed_until <= expires_at and now < prune_at then
    return
  end

  if needed_until > expires_at then
    expires_at = needed_until + record_life / 4
    redis.call('PEXPIRE', key, string.format('%d', expires_at - now))
  end
  if now >= prune_at then
    prune_at = now + record_life
    local stored = life and redis.call('HGETALL', key) or {}
    for i = 1, #stored, 2 do
      local field, value = stored[i], stored[i + 1]
      local expires = field:sub(1, 1) == '@' and struct.unpack('>d', value, 18) -- a dedup record
        or field == 'ban' and struct.unpack('>d', value)
      if expires and expires < now then
        redis.call('HDEL', key, field)
      end
    end
  end
  redis.call('HSET', key, 'life', struct.pack('>dd', expires_at, prune_at))
end
