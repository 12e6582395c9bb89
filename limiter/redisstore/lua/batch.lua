-- Answers each message of a run, and returns the replies.
--
-- A message has two ARGV: its settings, which are what its limits say, and its input, which is the rest. Both are
-- packed, which costs Redis far less than decimal numbers do; wire.go is the other end. read_settings(text) is called
-- once for all messages with the same settings. It returns a table with their `key_count`, a test's `clock` or 0, and
-- the function that `answer`s them.
--
-- A message that fails, as on another program's key, gets a minus sign and the error as its reply. The others go on.
return function(read_settings)
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  local known, replies, first_key = {}, { nil }, 1
  for i = 1, #ARGV / 2 do
    local text = ARGV[2 * i - 1]
    local settings = known[text]
    if not settings then
      settings = read_settings(text)
      known[text] = settings
    end
    local clock = settings.clock
    local ok, reply = pcall(settings.answer, settings, first_key, ARGV[2 * i], clock > 0 and clock or micros)
    replies[i] = ok and reply or '-' .. (type(reply) == 'table' and reply.err or reply)
    first_key = first_key + settings.key_count
  end
  return replies
end
