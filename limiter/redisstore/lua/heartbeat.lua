-- Renews node ARGV[1] in the namespace KEYS[1] for ARGV[2] microseconds. ARGV[3] is the time, or 0 for Redis's own.
-- Returns the number of live nodes, when this one joined, the time, and from KEYS[2] the namespace's last ban by hand.

local key, node, now = KEYS[1], ARGV[1], tonumber(ARGV[3])
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1000000 + time[2]
end

local joined, expires = now, now + ARGV[2]
local nodes, last_expiry, lapsed = 1, expires, {}
local stored = redis.call('HGETALL', key)
for i = 1, #stored, 2 do
  local its_name = stored[i]
  local its_joined, its_expiry = struct.unpack('>dd', stored[i + 1])
  last_expiry = math.max(last_expiry, its_expiry)
  if its_name == node then
    if its_expiry > now then
      joined, expires = its_joined, math.max(expires, its_expiry)
    end
  elseif its_expiry > now then
    nodes = nodes + 1
  else
    lapsed[#lapsed + 1] = its_name
  end
end

redis.call('HSET', key, node, struct.pack('>dd', joined, expires))
redis.call('PEXPIRE', key, string.format('%d', (last_expiry - now) / 1000 + 1000))
for _, name in ipairs(lapsed) do
  redis.call('HDEL', key, name)
end
local last_ban = tonumber(redis.call('HMGET', KEYS[2], 'at')[1]) or 0
return struct.pack('>dddd', nodes, joined, now, last_ban)
