-- Deletes a key's expired dedup records, ban and lift. Returns whether it has finished: a key that many requests
-- have used at once has many records, so each run of the script goes through only so many, and leaves the rest.

local MAX_DELETED = 1000
local fields_left = 1000

return function(key, now)
  if fields_left <= 0 then
    return false
  end
  local stored, expired = redis.call('HGETALL', key), {}
  fields_left = fields_left - #stored / 2
  for i = 1, #stored, 2 do
    local field, value = stored[i], stored[i + 1]
    local expires = field:sub(1, 1) == '@' and struct.unpack('>d', value, 18)
      or (field == 'ban' or field == 'lift') and struct.unpack('>d', value)
    if expires and expires < now then
      expired[#expired + 1] = field
    end
  end
  if #expired > 0 then
    redis.call('HDEL', key, unpack(expired, 1, math.min(#expired, MAX_DELETED)))
  end
  return #expired <= MAX_DELETED
end
