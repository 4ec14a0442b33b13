-- The operations other than acquire and release.

-- Stamp: gives an attempt that holds its names another token.
function verbs.s(op)
  if forgot then
    return { FORGOT }
  end
  for i = op.first, op.last do
    local there, current = occupant(KEYS[i], op)
    if not owns(op, there) then
      return { MISSING }
    elseif groupIn(current) then
      call('HSET', seats(KEYS[i]), op.seat, op.value)
    else
      put(KEYS[i], op, current, math.max(call('PTTL', KEYS[i]), 0) + 1)
    end
  end
  raise(op.firstStripe, op.lastStripe, op.value)
end

local function renew(op, plant)
  for i = op.first, op.last do
    local key = KEYS[i]
    local there, current = occupant(key, op)
    if owns(op, there) then
      prolong(key, op, current, op.ms)
    elseif call('EXISTS', SIDE .. 'revoked:' .. op.id) == 1 then
      return { REVOKED }
    elseif there then
      return forgot and { FORGOT } or { HELD, '', 0, '', 0 }
    elseif plant then
      put(key, op, current, op.ms)
    else
      return { MISSING }
    end
  end
end

-- Renew, which plants a missing value only on a node that forgot.
function verbs.n(op) return renew(op, forgot) end

-- Plant, which renews and plants on any node.
function verbs.p(op) return renew(op, true) end

-- Revoke: releases another's lock, and leaves word so that it is not replanted.
function verbs.v(op)
  local ms = op.ms
  op.ms = 0
  verbs.r(op)
  call('SET', SIDE .. 'revoked:' .. op.id, 1, 'PX', digits(ms))
end

-- Withdraw a ticket.
function verbs.w(op)
  for i = op.first, op.last do
    withdraw(KEYS[i], op.ticket)
    summon(KEYS[i], read(KEYS[i]))
  end
end

-- Commit a record.
verbs.c = record

-- Check for a record.
function verbs.k(op)
  return recorded(op) and { DONE }
end

-- Inspect: each holder's value and the milliseconds that it has left.
function verbs.i(op)
  local key = KEYS[op.first]
  local current, answer = read(key), { YES }
  local left = call('PTTL', key)
  if current == NOT_A_STRING or left == -1 then
    return { DATA }
  elseif groupIn(current) then
    local all = call('ZRANGE', ends(key), 0, -1, 'WITHSCORES')
    for i = 1, #all, 2 do
      answer[i + 1], answer[i + 2] = call('HGET', seats(key), all[i]) or '', all[i + 1] - now()
    end
  elseif current then
    answer[2], answer[3] = sub(current, 1, 4) == 'rl1:' and current or redis.sha1hex(current), left
  end
  return answer
end

-- Probe: reports the roster.
function verbs.o()
  return { YES, marker[5] or '' }
end

-- Resync: shuts out this sender's earlier batches, which may still be on their
-- way. It is also a test that the node can write; being full is no failure,
-- since renewals and releases still work then.
function verbs.y(op)
  local set = try('SET', KEYS[1], ARGV[1], 'PX', digits(op.ms))
  if set.err and not find(set.err, 'OOM', 1, true) then
    error(set.err, 0)
  end
end
