-- A check's ban. `ban` is how long one lasts, and `banned_until` when the key's last one ends.

local ban = {}

function ban.load(check, stored, now)
  check.banned_until = stored and struct.unpack('>d', stored) or 0
  if check.banned_until > now + check.ban then -- the ban was shortened, or the clock set back
    check.banned_until = now + check.ban
    check.changed = true
  end
end

-- Takes over a ban that the node started while it could not reach Redis.
function ban.adopt(check, now)
  if check.own_ban > now and check.banned_until <= now then
    check.banned_until = math.min(check.own_ban, now + check.ban)
    check.changed = true
  end
end

function ban.start(check, now)
  check.banned_until = now + check.ban
  check.ban_started = 1
  check.changed = true
end

return ban
