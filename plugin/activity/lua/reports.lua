-- Keeps each server's latest report. ARGV[1] names the action, and the rest are its arguments.

local REPORTS, SEEN = KEYS[1], KEYS[2] -- hashes by the report's id: its JSON, and when it came
local KEPT = 15 * 60 * 1000 -- milliseconds for which a node that has gone is still listed

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local actions = {}

function actions.remove(id)
  redis.call('HDEL', REPORTS, id)
  return redis.call('HDEL', SEEN, id)
end

function actions.post(id, report)
  redis.call('HSET', REPORTS, id, report)
  redis.call('HSET', SEEN, id, string.format('%d', now))
  local seen = redis.call('HGETALL', SEEN)
  for i = 1, #seen, 2 do
    if tonumber(seen[i + 1]) < now - KEPT then
      actions.remove(seen[i])
    end
  end
  redis.call('PEXPIRE', REPORTS, KEPT)
  return redis.call('PEXPIRE', SEEN, KEPT)
end

-- Returns the time, and then when each report came and what it says.
function actions.read()
  local reply = { string.format('%d', now) }
  local seen = redis.call('HGETALL', SEEN)
  for i = 1, #seen, 2 do
    local report = redis.call('HMGET', REPORTS, seen[i])[1]
    if report then
      table.insert(reply, seen[i + 1])
      table.insert(reply, report)
    end
  end
  return reply
end

return actions[ARGV[1]](unpack(ARGV, 2))
