# Passes connections from a port on loopback to the runner's proxy. It decides nothing, and has no network.
# It is in Perl because that is the one language with sockets that Debian's smallest image has.
use strict;
use IO::Socket::INET;
use IO::Socket::UNIX;
use IO::Select;
use POSIX 'WNOHANG';
use Socket qw(IPPROTO_TCP TCP_NODELAY);

my ($port, $path, $most) = @ARGV;
my $runner = IO::Socket::UNIX->new(Peer => $path) or die "cannot connect to $path: $!\n";
my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port", Listen => 1024) or die "cannot listen: $!\n";
my $waiting = IO::Select->new($runner, $listener);
my $copying = 0;
$| = 1;
$SIG{PIPE} = 'IGNORE';
print "ready\n";

sub copy {
    my ($source, $sink) = @_;
    while (sysread $source, my $data, 65536) {
        print $sink $data or last;
    }
    shutdown $sink, 1;
    shutdown $source, 0;
    exit;
}

while (1) {
    for my $ready ($waiting->can_read) {
        # The runner sends nothing here, so it has closed the socket.
        exit if $ready == $runner;
        my $pack = $listener->accept or next;
        # At the limit, it waits for a connection to end.
        $copying-- while waitpid(-1, $copying >= 2 * $most ? 0 : WNOHANG) > 0;
        my $proxy = IO::Socket::UNIX->new(Peer => $path) or next;
        $pack->setsockopt(IPPROTO_TCP, TCP_NODELAY, 1);
        for my $ends ([$pack, $proxy], [$proxy, $pack]) {
            my $child = fork() // next;
            copy(@$ends) unless $child;
            $copying++;
        }
    }
}
