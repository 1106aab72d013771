"""lorebook"""
