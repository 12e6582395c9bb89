-- Deletes what a key's hash no longer needs. Redis before 7.4 cannot expire a field by itself.

local prune = {}

-- Deletes the dedup records that have expired.
function prune.records(key, now)
  local stored = redis.call('HGETALL', key)
  for i = 1, #stored, 2 do
    local field, value = stored[i], stored[i + 1]
    if field:sub(1, 1) == '@' and select(4, struct.unpack('>dBdd', value)) < now then
      redis.call('HDEL', key, field)
    end
  end
end

return prune
