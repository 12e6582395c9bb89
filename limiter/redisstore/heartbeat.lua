-- Renews node ARGV[1] in the namespace KEYS[1] for ARGV[2] microseconds. ARGV[3] is the time, or 0
-- for Redis's own. Returns the number of live nodes, when this one joined, and the time.

local node, now = ARGV[1], tonumber(ARGV[3])
if now == 0 then
  local time = redis.call('TIME')
  now = time[1] * 1000000 + time[2]
end

local nodes, joined, expires = 1, now, now + ARGV[2]
local last = expires
local stored = redis.call('HGETALL', KEYS[1])
for i = 1, #stored, 2 do
  local its_joined, its_expiry = struct.unpack('>dd', stored[i + 1])
  last = math.max(last, its_expiry)
  if stored[i] == node then
    if its_expiry > now then joined, expires = its_joined, math.max(expires, its_expiry) end
  elseif its_expiry > now then
    nodes = nodes + 1
  end
end

redis.call('HSET', KEYS[1], node, struct.pack('>dd', joined, expires))
redis.call('PEXPIRE', KEYS[1], string.format('%d', (last - now) / 1000 + 1000))
for i = 1, #stored, 2 do
  if stored[i] ~= node and select(2, struct.unpack('>dd', stored[i + 1])) <= now then
    redis.call('HDEL', KEYS[1], stored[i])
  end
end
return struct.pack('>ddd', nodes, joined, now)
