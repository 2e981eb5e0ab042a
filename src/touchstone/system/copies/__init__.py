"""Throwaway working copies, and what an agent changed in one."""
