-- Works on one stream of events. ARGV[1] names the action, and the rest are its arguments.

local STREAM = KEYS[1]
local MAX_LENGTH = 50000
local KEPT = 35 * 24 * 3600 * 1000 -- milliseconds for which a stream outlasts its last event
local READER = 'reader' -- the readers of a group need no names, since any may take up what another has left

local actions = {}

-- Turns entries into a list of each one's position and JSON.
local function flatten(entries, reply)
  for _, entry in ipairs(entries) do
    if entry and entry[2] then -- one that was trimmed while it waited has no fields
      table.insert(reply, entry[1])
      table.insert(reply, entry[2][2])
    end
  end
  return reply
end

function actions.post(...)
  for _, event in ipairs({ ... }) do
    redis.call('XADD', STREAM, 'MAXLEN', '~', MAX_LENGTH, '*', 'event', event)
  end
  return redis.call('PEXPIRE', STREAM, KEPT)
end

function actions.list(latest, count)
  return flatten(redis.call('XREVRANGE', STREAM, latest, '-', 'COUNT', count), {})
end

-- Makes a group that starts so many milliseconds ago, unless it is there.
local function join(group, age)
  local start = string.format('%d-0', redis.call('TIME')[1] * 1000 - age)
  local created = redis.pcall('XGROUP', 'CREATE', STREAM, group, start, 'MKSTREAM')
  if not created.err then
    redis.call('PEXPIRE', STREAM, KEPT)
  elseif not created.err:find('BUSYGROUP') then
    error(created)
  end
end

-- Gives a group the events that it has left unacknowledged for retry_after, and then its new ones. The reply
-- starts with where the next search for the former goes on.
function actions.claim(group, age, cursor, retry_after, count)
  join(group, age)
  local overdue = redis.call('XAUTOCLAIM', STREAM, group, READER, retry_after, cursor, 'COUNT', count)
  local fresh = redis.call('XREADGROUP', 'GROUP', group, READER, 'COUNT', count, 'STREAMS', STREAM, '>')
  local reply = flatten(overdue[2], { overdue[1] })
  return flatten(fresh and fresh[1][2] or {}, reply)
end

function actions.acknowledge(group, position)
  return redis.call('XACK', STREAM, group, position)
end

return actions[ARGV[1]](unpack(ARGV, 2))
