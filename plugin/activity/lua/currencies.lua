-- Keeps each limit's currency. ARGV[1] names the action, and the rest are its arguments.

local CURRENCIES = KEYS[1]
local KEPT = 15 * 365 * 24 * 3600 * 1000 -- milliseconds, which outlast a counter's history of 13 years

local actions = {}

-- Takes each limit's name and then its currency.
function actions.post(...)
  redis.call('HSET', CURRENCIES, ...)
  return redis.call('PEXPIRE', CURRENCIES, string.format('%d', KEPT))
end

function actions.read()
  return redis.call('HGETALL', CURRENCIES)
end

return actions[ARGV[1]](unpack(ARGV, 2))
