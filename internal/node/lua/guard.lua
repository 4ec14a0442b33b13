-- The restart window. Loss is looked for in the same script call that would
-- grant, so no grant can slip between a loss and its discovery.

-- The fields of the marker, followed by the marks of this batch's stripes.
local marker
local MARKER_FIELDS = 6

-- memory is how many milliseconds back this node remembers everything, or -1
-- for all the way to the founding of the set.
local identity, memory, cause, forgot

-- A section of INFO, or nothing where INFO is refused.
local function info(section)
  local text = try('INFO', section)
  return type(text) == 'string' and text or ''
end

local function field(text, label)
  local _, last = find(text, label, 1, true)
  return last and match(text, '^[^\r]*', last + 1)
end

-- The latest moment at which the data can have been lost: the start of the
-- process if nothing since could have taken it, and otherwise the present.
local function lostAt(server, evicted, emptied)
  local uptime, commands = field(server, '\nuptime_in_seconds:'), info('commandstats')
  local function ran(command)
    return find(commands, '\ncmdstat_' .. command .. ':', 1, true)
  end
  if not uptime or commands == '' or evicted ~= '0'
      or field(info('replication'), '\nsecond_repl_offset:') ~= '-1'
      or emptied and ran('hset') and (ran('del') or ran('unlink')) then
    return now()
  end
  -- Redis 6.2 counts CONFIG RESETSTAT, which erases this evidence, as "config".
  for command in string.gmatch('flushall flushdb swapdb debug replicaof slaveof config config|resetstat', '%S+') do
    if ran(command) then
      return now()
    end
  end
  -- Uptime is a difference of whole seconds, so it can read one too many.
  return now() - math.max(uptime - 1, 0) * 1000
end

local function guard()
  marker = call('HMGET', MARKER, 'id', 'run', 'evicted', 'since', 'cause', 'roster',
    unpack(ARGV, FIRST_STRIPE, FIRST_STRIPE + stripes - 1))
  local id, knownRun, knownEvicted, since, known = marker[1], marker[2], marker[3], marker[4], marker[6]
  cause = marker[5]

  local server = info('server')
  local run = field(server, '\nrun_id:')
  local evicted = window ~= '0' and field(info('stats'), '\nevicted_keys:')

  local loss = not id and 'empty'
    or run and knownRun and run ~= knownRun and 'replaced'
    or evicted and knownEvicted and evicted ~= knownEvicted and 'evicted'
  if loss then
    id = sub(redis.sha1hex(SENDER .. sequence .. now()), 1, 16)
    since = string.format('%d', loss == 'evicted' and now() or lostAt(server, evicted, loss == 'empty'))
    cause = loss
    call('HSET', MARKER, 'id', id, 'since', since, 'cause', cause)
  end
  if run and run ~= knownRun then
    call('HSET', MARKER, 'run', run)
  end
  if evicted and evicted ~= knownEvicted then
    call('HSET', MARKER, 'evicted', evicted)
  end

  if roster ~= '' and roster ~= known then
    if not known then
      call('HSET', MARKER, 'roster', roster)
    elseif match(known, '^%d+') ~= window then
      error('the node has a restart window of ' .. match(known, '^%d*') .. 'ms, the client ' .. window .. 'ms', 0)
    end
  end
  -- An incarnation on the roster was there before the first grant.
  if since ~= '0' and find(roster, id, 1, true) then
    since = '0'
    call('HSET', MARKER, 'since', since)
  end

  identity = id .. (run or '')
  memory = since == '0' and -1 or math.max(now() - since, 0)
  forgot = memory >= 0 and memory < tonumber(window)
end
